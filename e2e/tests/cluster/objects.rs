//! What the operator does to objects, and what it leaves alone.

use anyhow::Result;
use ebbway_e2e::server::eventually;
use serde_json::json;

use crate::harness::*;

const DEPOT: &str = "topology/depot";

#[test]
#[ignore = "needs a cluster: `make e2e`"]
fn an_operator_for_one_namespace_keeps_its_own_objects_and_only_those() {
    let release = Release::install("depots", "--set watchNamespace=depots").unwrap();
    let tenant = &release.tenant;
    for step in [
        leaves_what_is_anothers,
        repairs_drift,
        prunes,
        serves_an_autoscaler,
        says_why_a_worker_fails,
        has_no_more_rights_than_it_needs,
    ] {
        step(tenant).unwrap();
    }
}

fn leaves_what_is_anothers(tenant: &Namespace) -> Result<()> {
    tenant.kubectl("create configmap depot-limits --from-literal whose=mine")?;
    tenant.apply(&example("depot.yaml")?)?;
    assert!(tenant.await_condition(DEPOT, "Accepted", "NameTaken")?.contains("depot-limits"));
    assert_eq!(tenant.get("configmap/depot-limits")?["data"], json!({"whose": "mine"}));
    tenant.kubectl("delete configmap depot-limits")?;
    tenant.await_ready("depot")?;

    let twins = ["castor", "pollux"].map(|name| {
        example("depot.yaml").unwrap().replacen(
            "{name: depot}\nspec:",
            &format!("{{name: {name}}}\nspec:\n  parallelism: 0\n  connections: {{prefix: twin}}"),
            1,
        )
    });
    tenant.apply(&twins.map(|file| file.split("---").next().unwrap().to_owned()).join("---\n"))?;
    let mut reasons = ["castor", "pollux"].map(|name| {
        let status = tenant.await_status(&format!("topology/{name}"), |_| true).unwrap();
        condition(&status, "Accepted")["reason"].as_str().unwrap().to_owned()
    });
    reasons.sort();
    assert_eq!(reasons, ["Deployed", "PrefixTaken"]);
    tenant.kubectl("delete topology castor pollux").map(drop)
}

fn repairs_drift(tenant: &Namespace) -> Result<()> {
    let all = "deployments,services,pdb,configmaps --selector ebbway.dev/topology=depot";
    let (objects, spec) = (tenant.names(all)?, tenant.get("deployment/depot-workers")?["spec"].take());
    tenant.kubectl("scale deployment/depot-workers --replicas 0")?;
    tenant.kubectl("set image deployment/depot-workers ebbway=localhost/another:1")?;
    eventually("the Deployment", || {
        Ok((tenant.get("deployment/depot-workers")?["spec"] == spec).then_some(()))
    })?;
    tenant.kubectl(&format!("delete {all} --wait=false"))?;
    eventually("the objects", || Ok((tenant.names(all)? == objects).then_some(())))?;
    tenant.await_ready("depot")
}

fn prunes(tenant: &Namespace) -> Result<()> {
    let (all, depot) = (
        "deployments,services,pdb,configmaps,jobs --selector ebbway.dev/topology=depot",
        example("depot.yaml")?,
    );
    let objects = tenant.names(all)?;
    tenant.apply(&depot.replace(
        "input: cars, overspeed: {limit: 110}",
        "query: {sql: SELECT count(*) FROM cars, window: {size: 1m}}",
    ))?;
    tenant.await_ready("depot")?;
    assert_eq!(tenant.pods("app.kubernetes.io/component=stages")?.len(), 1);
    tenant.apply(&depot)?;
    tenant.await_ready("depot")?;
    eventually("what is left over to go", || Ok((tenant.names(all)? == objects).then_some(())))
}

/// With no metrics an autoscaler still brings the replicas within its bounds, by the calls that it always uses.
fn serves_an_autoscaler(tenant: &Namespace) -> Result<()> {
    tenant.kubectl(&format!("autoscale {DEPOT} --min 2 --max 3"))?;
    let status = tenant.await_status(DEPOT, |status| status["readyReplicas"] == 2)?;
    assert_eq!(tenant.pods(status["selector"].as_str().unwrap())?.len(), 2);
    tenant.kubectl("delete hpa depot")?;
    tenant.kubectl(&format!("scale {DEPOT} --replicas 0"))?;
    tenant.await_condition(DEPOT, "Ready", "ScaledToZero")?;
    eventually("the workers to stop", || Ok(tenant.names("pods")?.is_empty().then_some(())))
}

fn says_why_a_worker_fails(tenant: &Namespace) -> Result<()> {
    tenant.kubectl("delete secret redis")?;
    tenant.patch(DEPOT, json!({"parallelism": 1, "deletionPolicy": "Delete"}))?;
    assert!(tenant.await_condition(DEPOT, "Ready", "WorkerFailing")?.contains("cannot read the secret"));
    tenant.kubectl(&format!("delete {DEPOT} --wait=false"))?;
    assert!(tenant.await_condition(DEPOT, "Accepted", "PurgeFailed")?.contains("cannot read the secret"));
    tenant.patch(DEPOT, json!({"deletionPolicy": "Retain"}))?;
    eventually("the topology to go", || Ok(tenant.names("topology")?.is_empty().then_some(())))
}

fn has_no_more_rights_than_it_needs(tenant: &Namespace) -> Result<()> {
    let may = |what: &str| {
        tenant
            .kubectl(&format!("auth can-i --as system:serviceaccount:ebbway:ebbway-operator {what}"))
            .is_ok()
    };
    assert!(may("patch deployments"));
    for forbidden in [
        "get secrets",
        "list secrets",
        "create pods",
        "patch pods",
        "create rolebindings",
        "patch deployments --namespace default",
    ] {
        assert!(!may(forbidden), "{forbidden}");
    }
    Ok(())
}
