//! The remote tier, against real servers on loopback.

use crate::support::*;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::Command;

const LINK: &str = "main.o part.o -o app";
const TOKEN: &str = "s3cr3t-t0ken";

struct Remote {
    variables: Vec<(&'static str, String)>,
    home: Project,
    _server: Option<Server>,
}

/// Serves the directory of `home`.
fn start_nginx(home: &Project, port: u16, protocol: &str, rules: &str) -> Server {
    let (dir, root) = (home.dir.display(), toolchains() + "/servers");
    let temp = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path {dir}/temp;"))
        .concat();
    let config = format!(
        "load_module {root}/usr/lib/nginx/modules/ngx_http_dav_ext_module.so; daemon off; master_process off; pid {dir}/pid;
         events {{}} http {{ access_log {dir}/access.log; {temp}
           server {{ listen 127.0.0.1:{port} {protocol}; root {dir}; {rules} }} }}"
    );
    home.write("nginx.conf", config);
    let mut nginx = home.command(format!("{root}/usr/sbin/nginx"));
    Server::start(nginx.words(&format!("-e {dir}/error.log -c {dir}/nginx.conf")), port)
}

impl Remote {
    fn at(url: String, home: Project, server: Option<Server>) -> Remote {
        Remote {
            variables: vec![("OFFLINK_REMOTE", url), ("OFFLINK_REMOTE_TOKEN", TOKEN.into())],
            home,
            _server: server,
        }
    }

    fn directory() -> Remote {
        let home = Project::new("cpu22");
        Remote::at(format!("file://{}/shared%20cache", home.dir.display()), home, None)
    }

    fn nginx() -> Remote {
        let (home, port) = (Project::new("cpu22"), free_port());
        let rules = format!(
            "dav_methods PUT DELETE; dav_ext_methods PROPFIND; create_full_put_path on; client_max_body_size 512m;
             if ($http_authorization != \"Bearer {TOKEN}\") {{ return 401 \"not $http_authorization\"; }}"
        );
        let server = start_nginx(&home, port, "", &rules);
        Remote::at(format!("http://127.0.0.1:{port}/cache"), home, Some(server))
    }

    fn seaweedfs() -> Remote {
        let home = Project::new("cpu22");
        let identity = serde_json::json!({"name": "ci", "credentials": [{"accessKey": "ci-key", "secretKey": TOKEN}], "actions": ["Admin"]});
        home.write("s3.json", serde_json::json!({ "identities": [identity] }).to_string());
        let mut weed = home.command(toolchains() + "/s3/bin/weed");
        weed.words("server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.volumeSizeLimitMB=16 -volume.max=20");
        weed.words(
            "-master.raftHashicorp -master.raftBootstrap -s3 -s3.config=s3.json -s3.port.iceberg=0",
        );
        // It answers some requests with 500 while it adds volumes, so have it add few.
        weed.env("WEED_MASTER_VOLUME_GROWTH_COPY_1", "1");
        let ports = ["master", "volume", "filer", "s3"].map(|part| {
            let port = free_port();
            weed.words(&format!("-{part}.port={port} -{part}.port.grpc={}", free_port()));
            port
        });
        let server = Server::start(&mut weed, ports[3]);
        let endpoint = format!("http://127.0.0.1:{}", ports[3]);
        // It stores tiny objects long before it has a volume for larger ones.
        home.write("filler", "x".repeat(1 << 20));
        for (path, body) in [("bucket", ""), ("bucket/ready", "--data-binary @filler")] {
            let put = format!(
                "-sf -X PUT {body} --aws-sigv4 aws:amz:us-east-1:s3 -u ci-key:{TOKEN} -H x-amz-content-sha256:UNSIGNED-PAYLOAD {endpoint}/{path}"
            );
            eventually("the bucket", || {
                home.command("curl").words(&put).output().unwrap().status.success()
            });
        }
        let mut remote = Remote::at("s3://bucket/some/prefix".into(), home, Some(server));
        remote.variables.extend([
            ("AWS_ENDPOINT", endpoint),
            ("AWS_ACCESS_KEY_ID", "ci-key".into()),
            ("AWS_SECRET_ACCESS_KEY", TOKEN.into()),
        ]);
        remote
    }

    fn of(&self, mut command: Command) -> Command {
        // The other tests keep the machine busy.
        command.envs(self.variables.iter().cloned()).env("OFFLINK_REMOTE_TIMEOUT", "60s");
        command
    }

    fn entries(&self) -> usize {
        let report =
            self.of(self.home.offlink("cache prune --remote --max-size 0 --dry-run")).quietly();
        report.split(' ').nth(2).unwrap().parse().unwrap()
    }

    fn serves_a_second_machine(&self) {
        let (first, second) = (Project::sample("cpu22-lto"), Project::sample("cpu22-lto"));
        self.of(first.link(LINK)).env("OFFLINK_REMOTE_READONLY", "1").quietly();
        assert_eq!(self.entries(), 0);
        first.offlink("cache clear").quietly();
        self.of(first.link(LINK)).quietly();
        assert_eq!(self.entries(), 2);

        self.of(second.link(LINK)).quietly();
        assert_eq!(second.counts("lto"), (2, 0));
        assert!(second.read("app") == second.cold(second.link(LINK)));
        assert!(
            self.of(second.offlink("cache stats"))
                .quietly()
                .contains("2 hits, 0 misses, 0 uploads, 0 errors")
        );
        assert!(self.of(second.offlink("doctor")).quietly().contains("remote"));

        assert!(
            self.of(first.offlink("cache prune --remote --older-than 1h"))
                .quietly()
                .starts_with("Removed 0 ")
        );
        self.of(first.offlink("cache prune --remote --max-size 0"))
            .env("OFFLINK_REMOTE_READONLY", "1")
            .fails_with(&["read-only"]);
        self.of(first.offlink("cache prune --remote --max-size 0")).quietly();
        assert_eq!(self.entries(), 0);
    }
}

/// Links on an empty cache. Returns the one warning, having checked that the token leaked nowhere.
#[track_caller]
fn costs_one_warning(project: &Project, mut link: Command) -> String {
    project.offlink("cache clear").quietly();
    let warning = text(&link.passes().stderr);
    assert!(
        warning.starts_with("offlink: warning: remote cache") && warning.lines().count() == 1,
        "{warning}"
    );
    assert_eq!(project.output_of("app"), "42");
    let kept = [
        warning.clone(),
        project.json("explain").to_string(),
        text(&project.read("../cache/offlink-index.sqlite")),
    ];
    assert!(kept.iter().all(|text| !text.contains("s3cr3t")), "{warning}");
    warning
}

#[test]
fn a_shared_directory_serves_a_second_machine() {
    Remote::directory().serves_a_second_machine();
}

#[test]
fn http_serves_a_second_machine_and_a_local_hit_asks_it_nothing() {
    let remote = Remote::nginx();
    remote.serves_a_second_machine();
    let project = Project::sample("cpu22-lto");
    remote.of(project.link(LINK)).quietly();
    let requests = remote.home.read("access.log");
    remote.of(project.link(LINK)).quietly();
    remote.of(project.link("main.o part.o -o other")).quietly();
    assert_eq!(text(&remote.home.read("access.log")), text(&requests));

    let mut refused = remote.of(project.link(LINK));
    refused.env("OFFLINK_REMOTE_TOKEN", "wrong-s3cr3t");
    assert!(costs_one_warning(&project, refused).contains("401"));
}

#[test]
fn s3_serves_a_second_machine_and_lists_past_one_page() {
    let remote = Remote::seaweedfs();
    remote.serves_a_second_machine();
    let project = Project::sample("cpu22-lto");
    let mut refused = remote.of(project.link(LINK));
    refused.env("AWS_SECRET_ACCESS_KEY", "wrong-s3cr3t");
    assert!(costs_one_warning(&project, refused).contains("403"));

    // With no credentials, the request goes unsigned; the mock metadata service hears nothing.
    let metadata = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut anonymous = remote.of(project.link(LINK));
    anonymous.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY");
    anonymous.env("AWS_METADATA_ENDPOINT", format!("http://{}", metadata.local_addr().unwrap()));
    assert!(costs_one_warning(&project, anonymous).contains("403"));
    metadata.set_nonblocking(true).unwrap();
    assert!(metadata.accept().is_err());

    let endpoint = &remote.variables[2].1;
    let put = format!(
        "-sf -X PUT -d x --aws-sigv4 aws:amz:us-east-1:s3 -u ci-key:{TOKEN} -H x-amz-content-sha256:UNSIGNED-PAYLOAD"
    );
    remote
        .home
        .command("curl")
        .words(&put)
        .arg(format!("{endpoint}/bucket/some/prefix/blobs/00/{}[1000-2049].zst", "0".repeat(60)))
        .passes();
    assert_eq!(remote.entries(), 1050);
}

#[test]
fn damaged_and_oversized_entries_are_ignored_and_replaced() {
    let (remote, project) = (Remote::directory(), Project::sample("cpu22-lto"));
    remote.of(project.link(LINK)).quietly();
    let files = remote.home.run("find . -name *.zst");
    let files: Vec<_> = files.lines().collect();
    type Damage<'a> = &'a dyn Fn(&mut Vec<u8>);
    let damages: [Damage; 3] =
        [&|blob| *blob.last_mut().unwrap() ^= 1, &|blob| blob[40..48].fill(0x7f), &|blob| {
            *blob = remote.home.read(files[1])
        }];
    for damage in damages {
        let mut blob = remote.home.read(files[0]);
        damage(&mut blob);
        remote.home.write(files[0], blob);
        assert!(
            costs_one_warning(&project, remote.of(project.link(LINK))).contains("damaged entry")
        );
    }
    project.offlink("cache clear").quietly();
    remote.of(project.link(LINK)).quietly();
    assert_eq!(project.counts("lto"), (2, 0));
}

#[test]
fn a_dead_silent_or_redirecting_server_costs_one_warning() {
    let project = Project::sample("cpu22-lto");
    let link = |port: u16| {
        let mut link = project.link(LINK);
        link.env("OFFLINK_REMOTE", format!("http://127.0.0.1:{port}/"));
        link
    };
    costs_one_warning(&project, link(1));
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    assert!(
        costs_one_warning(&project, link(silent.local_addr().unwrap().port())).contains("too slow")
    );

    let [redirecting, elsewhere] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let (port, target) =
        (redirecting.local_addr().unwrap().port(), elsewhere.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in redirecting.incoming().flatten().take(16) {
            let _ = client.read(&mut [0; 4096]);
            let _ = write!(
                client,
                "HTTP/1.1 302 Found\r\nLocation: http://{target}/\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
            );
        }
    });
    costs_one_warning(&project, link(port));
    elsewhere.set_nonblocking(true).unwrap();
    assert!(elsewhere.accept().is_err());

    let refusal = link(1).env("OFFLINK_REMOTE", "http://me:s3cr3t@127.0.0.1:1/").output().unwrap();
    assert!(
        text(&refusal.stderr).contains("no credentials")
            && !text(&refusal.stderr).contains("s3cr3t")
    );
}

/// Answers GET from the files of `remote`, in chunks. Returns its address, and the requests' lines.
fn chunked_server(remote: &Remote) -> (String, std::sync::mpsc::Receiver<String>) {
    let (server, dir) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), remote.home.path("shared cache"));
    let (address, (log, requests)) = (server.local_addr().unwrap(), std::sync::mpsc::channel());
    std::thread::spawn(move || {
        for mut client in server.incoming().flatten() {
            let lines =
                std::io::BufRead::lines(std::io::BufReader::new(&client)).map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let name = &head[0][head[0].find("blobs/").unwrap()..head[0].rfind(' ').unwrap()];
            let blob = std::fs::read(dir.join(name)).unwrap();
            let _ = log.send(head.join("\n"));
            let mut answer =
                b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\
                ETag: \"1\"\r\nLast-Modified: Mon, 01 Jan 2024 00:00:00 GMT\r\n\r\n"
                    .to_vec();
            for chunk in blob.chunks(100).chain([&[][..]]) {
                answer
                    .extend([format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
            }
            client.write_all(&answer).unwrap();
        }
    });
    (format!("http://{address}"), requests)
}

/// Links on an empty cache, and expects the remote to supply every unit.
#[track_caller]
fn hits_remotely(project: &Project, variables: &[(&str, &str)]) {
    project.offlink("cache clear").quietly();
    project
        .link(LINK)
        .envs(variables.iter().copied())
        .env("OFFLINK_REMOTE_TIMEOUT", "60s")
        .quietly();
    assert_eq!(project.counts("lto"), (2, 0), "{variables:?}");
}

#[test]
fn answers_may_come_in_chunks_and_through_a_proxy() {
    let (remote, project) = (Remote::directory(), Project::sample("cpu22-lto"));
    remote.of(project.link(LINK)).quietly();
    let (server, _) = chunked_server(&remote);
    hits_remotely(&project, &[("OFFLINK_REMOTE", &server)]);

    // Only the proxy answers; the origin is a port of ours that never does.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = format!("http://{}", silent.local_addr().unwrap());
    hits_remotely(&project, &[("OFFLINK_REMOTE", &origin), ("http_proxy", &server)]);
    let s3 =
        [("OFFLINK_REMOTE", "s3://bucket"), ("AWS_ENDPOINT", &origin), ("AWS_PROXY_URL", &server)];
    hits_remotely(&project, &s3);
}

#[test]
fn s3_takes_its_keys_and_endpoint_from_a_profile() {
    let (remote, project) = (Remote::directory(), Project::sample("cpu22-lto"));
    remote.of(project.link(LINK)).quietly();
    let (server, requests) = chunked_server(&remote);
    let keys = |name| {
        format!("[{name}]\r\naws_access_key_id = {name}-key\r\naws_secret_access_key=s3cr3t\r\n")
    };
    project.write("../.aws/credentials", keys("default") + &keys("ci"));
    project.write(
        "../.aws/config",
        format!("[default]\nendpoint_url = {server}\n[profile ci]\nregion = eu-north-1\nendpoint_url = {server}\n"),
    );
    for (profile, key, region) in [("", "default-key", "us-east-1"), ("ci", "ci-key", "eu-north-1")]
    {
        hits_remotely(&project, &[("OFFLINK_REMOTE", "s3://bucket"), ("AWS_PROFILE", profile)]);
        let request = requests.try_iter().last().unwrap();
        assert!(request.contains(key) && request.contains(region), "{request}");
    }
    let mut link = project.link(LINK);
    link.env("OFFLINK_REMOTE", "s3://bucket")
        .env("AWS_PROFILE", "absent")
        .env("AWS_ENDPOINT", server);
    assert!(costs_one_warning(&project, link).contains("no AWS profile 'absent'"));
}

#[test]
fn a_private_certificate_is_trusted_once_it_is_named() {
    let (remote, project, port) = (Remote::directory(), Project::sample("cpu22-lto"), free_port());
    remote.of(project.link(LINK)).quietly();
    let home = &remote.home;
    home.run(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem \
         -subj /CN=cache -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    );
    std::fs::rename(home.path("shared cache"), home.path("bucket")).unwrap();
    let tls = "ssl_certificate cert.pem; ssl_certificate_key key.pem;";
    let _server = start_nginx(home, port, "ssl", tls);
    let (endpoint, certificate) = (format!("https://127.0.0.1:{port}"), home.path("cert.pem"));
    let (url, certificate) = (format!("{endpoint}/bucket"), certificate.to_str().unwrap());

    let mut distrustful = project.link(LINK);
    distrustful.env("OFFLINK_REMOTE", &url).env("OFFLINK_REMOTE_TIMEOUT", "60s");
    assert!(costs_one_warning(&project, distrustful).contains("certificate"));
    hits_remotely(&project, &[("OFFLINK_REMOTE", &url), ("SSL_CERT_FILE", certificate)]);
    let s3 = [
        ("OFFLINK_REMOTE", "s3://bucket"),
        ("AWS_ENDPOINT", &endpoint),
        ("AWS_CA_BUNDLE", certificate),
    ];
    hits_remotely(&project, &s3);
}
