//! The demo's topology on the cluster, with the chart's tokens, asked through its Service.

use anyhow::Result;
use ebbway_e2e::{
    api::Api,
    postgres::Postgres,
    server::{Server, command, eventually},
};
use serde_json::{Value, json};

use crate::harness::*;

#[test]
#[ignore = "needs a cluster: `make e2e`"]
fn the_api_is_deployed_with_the_charts_tokens_and_shows_what_terminals_report() {
    let postgres = Postgres::start_on(&host(), "-c fsync=off").unwrap();
    let connection = json!({"url": postgres.connection()["url"], "username": "postgres"});
    let release = Release::install(
        "console",
        &format!("--set-json connections.postgres={connection} --set api.tokenNamespaces={{console}}"),
    )
    .unwrap();
    drive(&release, &postgres).unwrap();
}

fn drive(release: &Release, postgres: &Postgres) -> Result<()> {
    let tenant = &release.tenant;
    let token = |key: &str| {
        tenant
            .kubectl(&format!("get secret ebbway-api --output go-template={{{{.data.{key}|base64decode}}}}"))
    };
    let (admin, reader) = (token("admin")?, token("read")?);
    tenant.apply(&example("demo.yaml")?)?;
    tenant.await_ready("demo")?;
    let folder = tempfile::tempdir()?;
    let mut forward = command(
        folder.path(),
        "kubectl --namespace console port-forward --address 127.0.0.1 service/demo-console :8080",
    );
    let forward = Server::start(&mut forward, &folder.path().join("log"))?;
    let url = format!("http://{}/", forward.logged_after("Forwarding from ")?.split(' ').next().unwrap());
    let (api, enrolments) = (
        Api::new(&url, Some(&admin))?,
        Value::from_iter((0..100u64).map(|index| json!({"key": (13_900_000_000 + index).to_string()}))),
    );
    assert_eq!(Api::new(&url, None)?.attempt("GET /", &Value::Null)?.0, 401);
    assert_eq!(Api::new(&url, Some(&reader))?.attempt("POST vehicles", &enrolments)?.0, 403);
    assert!(api.get("/")?.as_str().unwrap().contains("<script"));
    api.call("POST vehicles", enrolments)?;
    api.call(
        "PUT fences/all",
        json!({"type": "Polygon", "coordinates": [[[100, 20], [130, 20], [130, 40], [100, 40]]]}),
    )?;

    let gateway = tenant.get("service demo-terminals")?["spec"]["clusterIP"].as_str().unwrap().to_owned();
    let start = format!("{}T17:00:00Z", jiff::ZonedDateTime::now().date().yesterday()?.yesterday()?);
    tenant.kubectl(&format!("exec deployment/demo-workers -- ebbway simulate --vehicles 100 --rows 2000 --start {start} --terminals {gateway}:6808"))?;
    eventually("the fixes", || {
        Ok((postgres.sql("SELECT count(*) FROM ebbway_console_demo.fixes")? == "2000").then_some(()))
    })?;
    let entry = api.get("events?type=fence.enter")?["items"][0].take();
    let vehicle = api.await_answer(&format!("vehicles/{}", entry["key"].as_str().unwrap()), |vehicle| {
        vehicle["from"] == "live" && vehicle["plate"].is_string()
    })?;
    assert_eq!(vehicle["stages"]["zones"]["fences"], json!(["all"]));
    api.await_answer("pipeline", |pipeline| pipeline["records"] == 2000 && pipeline["workers"] == 1)?;
    for component in ["workers", "gateway", "api"] {
        let deployment = tenant.get(&format!("deployment demo-{component}"))?;
        let has_tokens = deployment["spec"]["template"]["spec"]["volumes"].to_string().contains("ebbway-api");
        assert_eq!(has_tokens, component == "api", "{component}");
    }

    tenant.patch("topology/demo", json!({"api": null}))?;
    eventually("the API to go", || {
        let names = tenant.names("services,deployments")?.concat();
        Ok((!names.contains("demo-api") && !names.contains("demo-console")).then_some(()))
    })?;
    run("helm upgrade ebbway ./helm --namespace ebbway --reuse-values")?;
    assert_eq!(token("admin")?, admin);
    Ok(())
}
