//! SeaweedFS on loopback, with the bucket `team`, a writer and a reader.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::json;

use super::{Subject, World, tool, write};

pub(crate) struct Bucket {
    _server: Subject,
    _folder: tempfile::TempDir,
    /// Where it speaks S3.
    pub(crate) host: String,
    /// Where it asks for no signature, so that a test can reach the objects without the product.
    filer: String,
}

impl Bucket {
    pub(crate) fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let identity = |name: &str, actions: &[&str]| json!({ "name": name, "credentials": [{ "accessKey": name, "secretKey": "secret" }], "actions": actions });
        let identities = [
            identity("writer", &["Read", "List", "Write"]),
            identity("reader", &["Read", "List"]),
        ];
        write(
            folder.path().join("s3.json"),
            json!({ "identities": identities }).to_string(),
        );
        let ports = [(); 8]
            .map(|()| TcpListener::bind("127.0.0.1:0").unwrap())
            .map(|free| free.local_addr().unwrap().port());
        let mut command = tool("weed");
        command.args("server -dir=. -ip=127.0.0.1 -s3 -s3.config=s3.json -s3.port.iceberg=0 -master.telemetry=false".split(' '));
        command.args("-master.volumeSizeLimitMB=64 -volume.max=64 -volume.minFreeSpace=0 -filer.localSocket=filer.sock -s3.localSocket=s3.sock".split(' '));
        for (part, [http, grpc]) in ["s3", "filer", "master", "volume"]
            .iter()
            .zip(ports.as_chunks().0)
        {
            command.args([
                format!("-{part}.port={http}"),
                format!("-{part}.port.grpc={grpc}"),
            ]);
        }
        command
            .current_dir(folder.path())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let bucket = Self {
            _server: Subject(command.spawn().unwrap()),
            _folder: folder,
            host: format!("127.0.0.1:{}", ports[0]),
            filer: format!("127.0.0.1:{}", ports[2]),
        };
        let is_ready = |_| {
            std::thread::sleep(Duration::from_millis(200));
            TcpStream::connect(&bucket.host).is_ok()
                && bucket.ask("PUT", "README", b"test").is_some()
        };
        assert!((0..600).any(is_ready), "SeaweedFS did not start");
        bucket
    }

    /// The body of a successful answer.
    pub(crate) fn ask(&self, method: &str, key: &str, body: &[u8]) -> Option<Vec<u8>> {
        let (mut stream, mut answer) = (TcpStream::connect(&self.filer).ok()?, Vec::new());
        let head = format!(
            "{method} /buckets/team/{key} HTTP/1.0\r\nContent-Length: {}\r\n\r\n",
            body.len()
        );
        stream.write_all(&[head.as_bytes(), body].concat()).ok()?;
        stream.read_to_end(&mut answer).ok()?;
        let start = answer.windows(4).position(|end| end == b"\r\n\r\n")? + 4;
        answer
            .starts_with(b"HTTP/1.0 2")
            .then(|| answer.split_off(start))
    }

    /// A command of one runner, which has a local store of its own.
    pub(crate) fn command(
        &self,
        world: &World,
        [runner, user]: [&str; 2],
        arguments: &str,
    ) -> Command {
        let mut command = world.command(arguments);
        command
            .env("DISTPROOF_HOME", world.path(runner))
            .env("HOME", world.path(runner));
        command.env("AWS_ENDPOINT_URL", format!("http://{}", self.host));
        command
            .env("AWS_ACCESS_KEY_ID", user)
            .env("AWS_SECRET_ACCESS_KEY", "secret");
        command
    }
}
