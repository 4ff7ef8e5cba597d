const assert = require("node:assert");
const { crc32 } = require("node:zlib");
const shop = require("../src/shop.js");

// The benchmark of overhead sets ROUNDS, for a run of ten seconds or more.
for (let count = 0; count < Number(process.env.ROUNDS ?? 1); count++) {
  it(`bundles ${count}`, async () => {
    const { code, checksum } = await shop.bundle(`let total: number = ${count % 10};`);
    assert.equal(code, `let total=${count % 10};\n`);
    assert.equal(checksum, crc32(code));
  });
}
