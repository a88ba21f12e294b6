//! The names by which the reconciler, the autotuner and the chart find each other's objects.

pub const OPERATOR: &str = "ebbway-operator";
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub const COMPONENT: &str = "app.kubernetes.io/component";
pub const TOPOLOGY: &str = "ebbway.dev/topology";
/// In its place on the pod of a job, which the rules that keep workers apart must not keep out.
pub const JOB_OF: &str = "ebbway.dev/job-of";
/// And on that of a gateway.
pub const GATEWAY_OF: &str = "ebbway.dev/gateway-of";
/// And on that of an API.
pub const API_OF: &str = "ebbway.dev/api-of";
/// A hash of all that decides what workers compute. Pods of two revisions never run together.
pub const REVISION: &str = "ebbway.dev/revision";
/// An annotation with a Deployment's replicas, which holds while it is kept at none.
pub const WANTED_REPLICAS: &str = "ebbway.dev/replicas";

pub const WORKERS: &str = "workers";
pub const STAGES: &str = "stages";
pub const GATEWAY: &str = "gateway";
pub const API: &str = "api";
/// The chart makes it.
pub const TOKENS_SECRET: &str = "ebbway-api";
/// An annotation with the file of a gateway's pod.
pub const GATEWAY_FILE: &str = "ebbway.dev/file";
pub const PORT: u16 = 9464;

pub const LIMITS_KEY: &str = "limits.json";

pub fn limits(topology: &str) -> String {
    format!("{topology}-limits")
}

/// The label with the topology's name on a component's pods.
pub fn owner_label(component: &str) -> &'static str {
    match component {
        GATEWAY => GATEWAY_OF,
        API => API_OF,
        _ => TOPOLOGY,
    }
}
