// Enough of a program to use esbuild and a native add-on.
const { crc32 } = require("@node-rs/crc32");
const esbuild = require("esbuild");

exports.bundle = async (source) => {
  const { code } = await esbuild.transform(source, { loader: "ts", minify: true });
  return { code, checksum: crc32(code) };
};
