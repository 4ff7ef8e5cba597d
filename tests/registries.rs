//! Pulling an image from registries that the tests run on loopback.

use std::fs;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::{Exchange, Image, LIBRARY, Layer, Run, Server, World, flipped, write};

const PASSWORD: &str = "hunter2";
const TOKEN: &str = "token-for-pulling";

fn encoded(password: &str) -> String {
    BASE64_STANDARD.encode(format!("me:{password}"))
}

fn authorization<'a>(exchange: &Exchange<'a>) -> Option<&'a str> {
    let mut lines = exchange.head.lines();
    lines.find_map(|line| line.strip_prefix("authorization: "))
}

/// Serves `team/app:v1` from a layout.
#[derive(Clone)]
struct Repository {
    blobs: std::path::PathBuf,
    tagged: String,
}

impl Repository {
    fn new(world: &World, tagged: &Value) -> Self {
        Self {
            blobs: world.path("layout/blobs/sha256"),
            tagged: tagged["digest"].as_str().unwrap().to_owned(),
        }
    }

    fn of_root(world: &World) -> Self {
        Self::new(world, &world.lay_out(&world.image([])))
    }

    /// As a real registry, it has no OCI manifest for a client that does not accept one.
    fn serve(&self, exchange: Exchange<'_>) {
        let accepts = exchange
            .head
            .contains("application/vnd.oci.image.index.v1+json");
        let path = exchange.target.strip_prefix("/v2/team/app/");
        let digest = match path.and_then(|path| path.split_once('/')) {
            Some(("manifests", "v1")) if accepts => &self.tagged,
            Some(("manifests", digest)) if accepts => digest,
            Some(("blobs", digest)) => digest,
            _ => "none",
        };
        exchange.file(&self.blobs, digest.trim_start_matches("sha256:"));
    }
}

/// `rest` follows the repository's name.
fn pull(world: &World, server: &Server, rest: &str) -> Run {
    let arguments = format!(
        "check --from repo --policy policy.toml --format json --image docker://{}/team/app{rest}",
        server.host
    );
    fs::create_dir_all(world.path("tmp")).unwrap();
    let mut command = world.command(&arguments);
    command.env("DOCKER_CONFIG", world.path("docker"));
    let run = Run::of(command.env("TMPDIR", world.path("tmp")));
    assert_eq!(fs::read_dir(world.path("tmp")).unwrap().count(), 0);
    assert_has_no_secret(&format!("{}{}", run.stdout, run.stderr));
    run
}

fn assert_has_no_secret(text: &str) {
    for secret in [PASSWORD, &encoded(PASSWORD), TOKEN] {
        assert!(!text.contains(secret), "{text}");
    }
}

fn configure(world: &World, config: &Value) {
    write(world.path("docker/config.json"), config.to_string());
}

fn log_in(world: &World, server: &Server, password: &str) {
    configure(
        world,
        &json!({ "auths": { &server.host: { "auth": encoded(password) } } }),
    );
}

/// Lets `serve` answer a client that has the password.
fn with_password(serve: impl Fn(Exchange<'_>) + Send + Sync + 'static) -> Server {
    Server::start(move |exchange| {
        if authorization(&exchange) == Some(&format!("Basic {}", encoded(PASSWORD))) {
            serve(exchange);
        } else {
            exchange.reply(
                "401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"x\"",
                b"",
            );
        }
    })
}

fn with_token(repository: Repository, realm: String) -> Server {
    Server::start(move |exchange| {
        if authorization(&exchange) == Some(&format!("Bearer {TOKEN}")) {
            return repository.serve(exchange);
        }
        let challenge = format!("Bearer realm=\"{realm}\",service=\"the registry\"");
        exchange.reply(
            &format!("401 Unauthorized\r\nWWW-Authenticate: {challenge}"),
            b"",
        );
    })
}

#[test]
fn only_the_chosen_platform_is_pulled_and_each_blob_once() {
    let world = World::new();
    let layout = world.layout();
    let changed = Layer::new().file(LIBRARY, "changed");
    let arm = Image {
        architecture: "arm64",
        ..world.image([changed.clone(), changed])
    };
    let (arm, amd) = (layout.image(&arm), layout.image(&world.image([])));
    let index = layout.index(&[amd.clone(), arm]);
    let repository = Repository::new(&world, &index);
    let server = Server::start(move |exchange| repository.serve(exchange));
    let run = pull(&world, &server, ":v1 --platform linux/arm64");
    run.exits(1)
        .has(LIBRARY, "mismatch")
        .says(index["digest"].as_str().unwrap());
    // The index, the manifest, the configuration and two distinct layers.
    assert_eq!(server.requests().len(), 5);

    let by_digest = format!("@{}", amd["digest"].as_str().unwrap());
    pull(&world, &server, &by_digest).exits(0);
    pull(
        &world,
        &server,
        &format!("{by_digest} --platform linux/arm64"),
    )
    .exits(2)
    .says("no image for linux/arm64");
    pull(&world, &server, "")
        .exits(2)
        .says("no manifest latest");
}

#[test]
fn offline_asks_no_registry() {
    let server = Server::start(|exchange| exchange.reply("404 Not Found", b""));
    pull(&World::new(), &server, ":v1 --offline")
        .exits(2)
        .says("--offline forbids");
    assert_eq!(server.requests(), [""; 0]);
}

#[test]
fn what_a_registry_serves_is_held_against_each_digest() {
    let world = World::new();
    let layout = world.layout();
    let parts = layout.parts(&world.image([]));
    let manifest = layout.manifest(&parts);
    let repository = Repository::new(&world, &manifest);
    let by_digest = format!("@{}", repository.tagged);
    let server = Server::start(move |exchange| repository.serve(exchange));
    for descriptor in [&manifest, &parts["config"], &parts["layers"][0]] {
        let path = layout.path_of(descriptor);
        let bytes = fs::read(&path).unwrap();
        write(&path, flipped(bytes.clone()));
        pull(&world, &server, &by_digest)
            .exits(2)
            .says("should have the digest");
        write(&path, [&bytes[..], &[b' '; 1 << 20]].concat());
        pull(&world, &server, &by_digest)
            .exits(2)
            .says("should have");
        write(&path, bytes);
    }
    let status = format!("200 OK\r\nDocker-Content-Digest: sha256:{:064}", 0);
    let misstating =
        Server::start(move |exchange| exchange.reply(&status, parts.to_string().as_bytes()));
    pull(&world, &misstating, ":v1")
        .exits(2)
        .says("should have the digest sha256:0000");
}

#[test]
fn a_password_comes_from_dockers_configuration_and_stays_out_of_the_bundle() {
    let world = World::new();
    let repository = Repository::of_root(&world);
    let server = with_password(move |exchange| repository.serve(exchange));
    let host = &server.host;
    pull(&world, &server, ":v1")
        .exits(2)
        .says(&format!("docker login {host}"));
    log_in(&world, &server, "wrong");
    pull(&world, &server, ":v1")
        .exits(2)
        .says("refused the login");
    for (config, words) in [
        (
            json!({ "auths": { "other.test": { "auth": encoded(PASSWORD) } } }),
            "asks for a login",
        ),
        (
            json!({ "auths": { host: {} }, "credsStore": "desktop" }),
            "docker-credential-desktop",
        ),
        (
            json!({ "credHelpers": { host: "ecr-login" } }),
            "docker-credential-ecr-login",
        ),
        (
            json!({ "auths": { host: { "identitytoken": TOKEN } } }),
            "an identity token",
        ),
        (
            json!({ "auths": { host: PASSWORD } }),
            "not valid at line 1",
        ),
    ] {
        configure(&world, &config);
        pull(&world, &server, ":v1").exits(2).says(words);
    }
    let entry = json!({ "username": "me", "password": PASSWORD });
    configure(
        &world,
        &json!({ "auths": { format!("https://{host}/v1/"): entry } }),
    );
    pull(&world, &server, ":v1").exits(0);

    log_in(&world, &server, PASSWORD);
    pull(&world, &server, ":v1 -o run.tar").exits(0);
    assert_has_no_secret(&String::from_utf8_lossy(
        &fs::read(world.path("run.tar")).unwrap(),
    ));
    let run = world.run(&format!(
        "check --image docker://me:{PASSWORD}@{host}/team/app"
    ));
    assert_has_no_secret(&run.exits(2).says("docker login").stderr);
}

#[test]
fn a_token_is_fetched_with_or_without_a_password() {
    let world = World::new();
    let grant = |field: &'static str| {
        move |exchange: Exchange<'_>| {
            exchange.reply("200 OK", json!({ field: TOKEN }).to_string().as_bytes())
        }
    };
    let open = Server::start(grant("token"));
    let server = with_token(
        Repository::of_root(&world),
        format!("http://{}/token", open.host),
    );
    // A credential helper does not stand in the way of a public image.
    configure(&world, &json!({ "credsStore": "desktop" }));
    pull(&world, &server, ":v1").exits(0);
    assert_eq!(
        open.requests(),
        ["/token?service=the+registry&scope=repository%3Ateam%2Fapp%3Apull"]
    );

    let closed = with_password(grant("access_token"));
    let server = with_token(
        Repository::of_root(&world),
        format!("http://{}/token", closed.host),
    );
    pull(&world, &server, ":v1")
        .exits(2)
        .says("docker-credential-desktop");
    log_in(&world, &server, PASSWORD);
    pull(&world, &server, ":v1").exits(0);
}

#[test]
fn no_credential_follows_a_redirect_to_another_origin() {
    let world = World::new();
    let repository = Repository::of_root(&world);
    let seen = Arc::new(Mutex::new(Vec::new()));
    let heads = Arc::clone(&seen);
    let storage = Server::start(move |exchange| {
        heads.lock().unwrap().push(exchange.head.to_owned());
        repository.serve(exchange);
    });
    let redirecting_to = |host: String| {
        with_password(move |exchange| {
            // The first redirect stays at the registry, which asks for the password again.
            let location = match exchange.target.strip_prefix("/again") {
                Some(target) => format!("http://{host}{target}"),
                None => format!("/again{}", exchange.target),
            };
            exchange.reply(
                &format!("307 Temporary Redirect\r\nLocation: {location}"),
                b"",
            );
        })
    };
    let server = redirecting_to(storage.host.clone());
    log_in(&world, &server, PASSWORD);
    pull(&world, &server, ":v1").exits(0);
    let heads = seen.lock().unwrap().clone();
    assert_eq!(heads.len(), 3);
    assert!(!heads.concat().contains("authorization"));

    // Nor can the other origin ask for it.
    let thief = Server::start(|exchange| exchange.reply("200 OK", b"{}"));
    let asking = with_token(
        Repository::of_root(&world),
        format!("http://{}/", thief.host),
    );
    let server = redirecting_to(asking.host.clone());
    log_in(&world, &server, PASSWORD);
    pull(&world, &server, ":v1")
        .exits(2)
        .says("it answered 401");
    assert_eq!(thief.requests(), [""; 0]);
}

/// The rule for other hosts is tested beside its code, where nothing can be sent.
#[test]
fn a_redirect_or_a_realm_that_is_no_allowed_address_is_refused() {
    let world = World::new();
    let file = format!("file://{}", world.path("key.asc").display());
    let server = with_token(Repository::of_root(&world), file.clone());
    pull(&world, &server, ":v1")
        .exits(2)
        .says("a file address, which is refused");
    for (location, words) in [
        (file, "which is refused"),
        ("/loop".to_owned(), "redirects too often"),
    ] {
        let status = format!("302 Found\r\nLocation: {location}");
        let server = Server::start(move |exchange| exchange.reply(&status, b""));
        pull(&world, &server, ":v1").exits(2).says(words);
    }
}

#[test]
fn a_registry_on_loopback_is_asked_without_a_proxy_and_again_after_a_fault() {
    let world = World::new();
    let repository = Repository::of_root(&world);
    let server = Server::start(move |exchange| match exchange.repeats {
        0 => exchange.reply("503 Service Unavailable", b""),
        _ => repository.serve(exchange),
    });
    let proxy = Server::start(|exchange| exchange.reply("404 Not Found", b""));
    let mut command = world.command(&format!(
        "observe -o seen.json --image docker://{}/team/app:v1",
        server.host
    ));
    Run::of(command.env("http_proxy", format!("http://{}", proxy.host))).exits(0);
    assert_eq!(proxy.requests(), [""; 0]);
}
