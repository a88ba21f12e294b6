//! The CRDs and the examples, against a real API server.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use ebbway_e2e::{
    repository,
    server::{Server, command, free_port, make_certificate, output},
};
use tempfile::TempDir;

struct ApiServer {
    port: u16,
    _servers: [Server; 2],
    folder: TempDir,
}

fn kubectl(folder: &Path, port: u16, arguments: &str) -> Result<String> {
    let connection = format!(
        "--server https://127.0.0.1:{port} --certificate-authority cert.pem --token test --cache-dir cache"
    );
    output(command(folder, &format!("kubectl {connection} {arguments}")).env("KUBECONFIG", "none"))
}

impl ApiServer {
    fn start() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let (here, [client, peer, port]) = (folder.path(), [free_port()?, free_port()?, free_port()?]);
        make_certificate(here)?;
        fs::write(here.join("tokens.csv"), "test,admin,admin,system:masters\n")?;
        let (client, peer) = (format!("http://127.0.0.1:{client}"), format!("http://127.0.0.1:{peer}"));
        let etcd = format!(
            "etcd --data-dir etcd --listen-client-urls {client} --advertise-client-urls {client} --listen-peer-urls {peer} \
             --initial-advertise-peer-urls {peer} --initial-cluster default={peer}"
        );
        let api = format!(
            "kube-apiserver --etcd-servers {client} --bind-address 127.0.0.1 --secure-port {port} \
             --advertise-address 127.0.0.1 --endpoint-reconciler-type none --token-auth-file tokens.csv \
             --tls-cert-file cert.pem --tls-private-key-file key.pem --service-account-issuer test \
             --service-account-key-file cert.pem --service-account-signing-key-file key.pem"
        );
        let etcd = Server::start(&mut command(here, &etcd), &here.join("etcd.log"))?;
        let mut api = Server::start(&mut command(here, &api), &here.join("api.log"))?;
        api.await_ready(|| kubectl(here, port, "get namespace default").is_ok())?;
        Ok(Self { port, _servers: [api, etcd], folder })
    }

    fn kubectl(&self, arguments: &str) -> Result<String> {
        kubectl(self.folder.path(), self.port, arguments)
    }

    fn apply(&self, yaml: &str) -> Result<String> {
        fs::write(self.folder.path().join("resources.yaml"), yaml)?;
        self.kubectl("apply --validate=strict --filename resources.yaml")
    }
}

fn yaml_files(folder: &str) -> Result<Vec<PathBuf>> {
    let paths =
        fs::read_dir(repository(folder))?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    Ok(paths
        .into_iter()
        .filter(|path| path.extension().is_some_and(|extension| extension == "yaml"))
        .collect())
}

#[test]
#[ignore = "needs Kubernetes: `make test-kubernetes` installs it and runs this"]
fn api_server_takes_the_examples_and_refuses_what_check_refuses() -> Result<()> {
    let server = ApiServer::start()?;
    for crd in yaml_files("crds/generated")? {
        server.apply(&fs::read_to_string(crd)?)?;
    }
    server.kubectl("wait --for condition=Established customresourcedefinitions --all")?;
    for example in yaml_files("examples")? {
        server.apply(&fs::read_to_string(example)?)?;
    }
    let stored = server
        .kubectl("get topology depot --output jsonpath={.spec.stages[0].geofence.margin}/{..radius}")?;
    assert_eq!(stored, "20/2000", "defaults are filled in, and GeoJSON is kept whole");

    let depot = fs::read_to_string(repository("examples/depot.yaml"))?;
    server.apply(
        &depot.replace("input: cars, overspeed: {limit: 110}", "query: {sql: SELECT 1, window: {size: 30s}}"),
    )?;
    for (right, wrong, says) in [
        ("dwell: 60s", "dwel: 60s", "unknown field"),
        ("dwell: 60s", "dwell: 1 minute", "should match"),
        ("dwell: 60s", "margin: -1", "greater than or equal to 0"),
        ("format: jsonl", "format: xml", "Unsupported value"),
        ("name: speeding", "name: calls", "uplicate"),
        ("      key: id\n", "", "needs a key"),
        ("overspeed: {limit: 110}", "overspeed: {limit: 110}, trips: {}", "exactly one"),
        (
            "input: cars, overspeed: {limit: 110}",
            "query: {sql: SELECT 1, window: {size: 1s, perKey: true}}",
            "go with rows",
        ),
        ("maxExpiry: 1h", "targetDelay: 30ms", "not both"),
    ] {
        let error = server.apply(&depot.replace(right, wrong)).expect_err(wrong).to_string();
        assert!(error.contains(says), "{wrong}: {error}");
    }
    Ok(())
}
