//! What the API server itself takes and refuses.

use std::fs;

use anyhow::Result;
use ebbway_e2e::repository;

use crate::harness::*;

#[test]
#[ignore = "needs a cluster: `make e2e`"]
fn the_api_server_takes_the_examples_and_refuses_what_check_refuses() -> Result<()> {
    let Release { tenant, .. } = &Release::install("schemas", "--set operator.replicas=0")?;
    for entry in fs::read_dir(repository("examples"))? {
        tenant.apply(&fs::read_to_string(entry?.path())?)?;
    }
    let stored = tenant
        .kubectl("get topology depot --output jsonpath={.spec.stages[0].geofence.margin}/{..radius}")?;
    assert_eq!(stored, "20/2000", "defaults are filled in, and GeoJSON is kept whole");
    assert!(tenant.kubectl("explain topology.spec.deletionPolicy")?.contains("stored state"));

    let depot = example("depot.yaml")?;
    let overspeed = "input: cars, overspeed: {limit: 110}";
    tenant.apply(&depot.replace(overspeed, "query: {sql: SELECT 1, window: {size: 30s}}"))?;
    for (right, wrong, says) in [
        ("dwell: 60s", "dwel: 60s", "unknown field"),
        ("dwell: 60s", "dwell: 1 minute", "should match"),
        ("dwell: 60s", "margin: -1", "greater than or equal to 0"),
        ("format: jsonl", "format: xml", "Unsupported value"),
        ("name: speeding", "name: calls", "uplicate"),
        ("      key: id\n", "", "needs a key"),
        ("overspeed: {limit: 110}", "overspeed: {limit: 110}, trips: {}", "exactly one"),
        (overspeed, "query: {sql: SELECT 1, window: {size: 1s, perKey: true}}", "go with rows"),
        ("maxExpiry: 1h", "targetDelay: 30ms", "not both"),
        ("{name: depot}", "{name: 1.depot}", "starts with a letter"),
        ("sdoPolicy: depot", "workers: {resources: {limits: {memory: 1GB}}}", "should match"),
    ] {
        let error = tenant.apply(&depot.replace(right, wrong)).expect_err(wrong).to_string();
        assert!(error.contains(says), "{wrong}: {error}");
    }
    Ok(())
}

#[test]
#[ignore = "needs a cluster: `make e2e`"]
fn the_charts_optional_parts_pass_the_api_server_and_the_restricted_standard() -> Result<()> {
    let chart = "helm template optional ./helm --namespace optional --set crds.install=false,api.tokenNamespaces={optional}";
    let yaml = run(&format!("{chart},tryout.enabled=true,monitoring.dashboard.enabled=true"))?;
    let applied = Namespace::new("optional")?
        .pipe("apply --dry-run=server --validate=strict --warnings-as-errors", &yaml)?;
    assert_eq!(applied.matches("statefulset").count(), 3);
    assert!(run(&format!("{chart},tryOut.enabled=true")).is_err(), "the schema refuses a slip");
    Ok(())
}
