use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Resources, SecretRef, ServiceType, workers::MAX_REPLICAS};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Api {
    /// The token that may read and change everything. Under the operator, with no token named, both are the chart's: `admin` and `read` in the Secret `ebbway-api`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub admin_token: Option<SecretRef>,
    /// The token that may only read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_token: Option<SecretRef>,
    /// The URL of the console's base map, a MapLibre style in WGS-84. Whoever serves it learns which places are looked at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub map_style: Option<String>,
    /// Its pods, in a cluster.
    #[schemars(range(max = MAX_REPLICAS))]
    pub replicas: u16,
    /// That of the Service `NAME-console`.
    pub service_type: ServiceType,
    /// For each pod, in place of the chart's defaults.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
}

impl Default for Api {
    fn default() -> Self {
        let (admin_token, read_token, map_style, resources) = Default::default();
        Self {
            admin_token,
            read_token,
            map_style,
            replicas: 1,
            service_type: ServiceType::ClusterIP,
            resources,
        }
    }
}
