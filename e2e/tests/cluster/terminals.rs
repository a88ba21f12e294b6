//! The rental example, with simulated terminals in a pod that go through its Service.

use std::collections::BTreeSet;

use anyhow::Result;
use ebbway_e2e::{distinct, server::eventually};
use serde_json::{Value, json};

use crate::harness::*;

const GATEWAYS: &str = "ebbway.dev/gateway-of=rental";
/// Enough for some to be on the road at any hour.
const VEHICLES: usize = 10_000;

#[test]
#[ignore = "needs a cluster: `make e2e`"]
fn terminals_lose_nothing_to_a_killed_gateway_and_get_their_warnings() {
    let release = Release::install("rental", "").unwrap();
    drive(&release.tenant).unwrap();
}

fn drive(tenant: &Namespace) -> Result<()> {
    tenant.apply(&example("rental.yaml")?.replace("limit: 80", "limit: 50"))?;
    tenant.await_ready("rental")?;
    let numbers = Vec::from_iter((13_900_000_000u64..).take(VEHICLES).map(|number| number.to_string()));
    let in_a_worker =
        |arguments: &str| tenant.kubectl(&format!("exec deployment/rental-workers -- ebbway {arguments}"));
    for some in numbers.chunks(2000) {
        in_a_worker(&format!("terminal enrol /etc/ebbway/topology.yaml {}", some.join(" ")))?;
    }

    let service = tenant.get("service rental-terminals")?["spec"]["clusterIP"].as_str().unwrap().to_owned();
    let fleet = format!("simulate --vehicles {VEHICLES} --start {} --duration 40s", jiff::Timestamp::now());
    let fixes = in_a_worker(&fleet)?.lines().count() - 1;
    let positions = |pod: &Value| {
        let metrics = tenant.fetch(pod, "/metrics").unwrap_or_default();
        metrics
            .lines()
            .find_map(|line| line.strip_prefix("ebbway_gateway_positions_total ")?.parse().ok())
            .unwrap_or(0)
    };
    let printed = std::thread::scope(|scope| {
        let simulation = scope.spawn(|| in_a_worker(&format!("{fleet} --terminals {service}:6808")));
        let busy = eventually("a gateway under load", || {
            Ok(tenant.pods(GATEWAYS)?.into_iter().find(|pod| positions(pod) > 50))
        })?;
        kill(&busy)?;
        simulation.join().unwrap()
    })?;
    let records = KAFKA.read("ebbway.rental.rental.cars.input")?;
    assert_eq!(
        BTreeSet::from_iter(records.iter().map(|record| format!("{} {}", record["id"], record["time"])))
            .len(),
        fixes
    );

    let texts = Vec::from_iter(printed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    let speeding = Vec::from_iter(
        distinct(KAFKA.read("rental.events")?)?
            .into_values()
            .filter(|event| event["type"] == "overspeed.start"),
    );
    assert!(
        texts.len() > 10 && texts.len() * 10 >= speeding.len() * 9,
        "{} of {}",
        texts.len(),
        speeding.len()
    );
    for text in &texts {
        assert_eq!(text["text"], "Please slow down. The limit is 50 km/h.");
        assert!(speeding.iter().any(|event| event["key"] == text["terminal"]));
    }

    let names = |pods: Vec<Value>| Vec::from_iter(pods.iter().map(|pod| pod["metadata"]["name"].clone()));
    let before = names(tenant.pods(GATEWAYS)?);
    tenant.apply(&example("rental.yaml")?)?;
    tenant.await_condition("topology/rental", "Accepted", "Deployed")?;
    tenant.await_ready("rental")?;
    assert_eq!(names(tenant.pods(GATEWAYS)?), before, "an edit of a stage has restarted the gateways");
    tenant.patch("topology/rental", json!({"sources": [{"name": "cars", "format": "jt808"}], "sinks": null, "stages": [{"name": "t", "input": "cars", "trips": {}}]}))?;
    eventually("the gateway to go", || {
        Ok((tenant.names("services")? == ["service/rental-workers"]).then_some(()))
    })
}
