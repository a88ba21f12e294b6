use std::{
    env, fs,
    io::Write,
    process::{Command, Stdio},
    sync::LazyLock,
};

use anyhow::{Context, Result, ensure};
use ebbway_e2e::{
    kafka::Kafka,
    redis::Redis,
    repository,
    server::{command, eventually, output},
};
use serde_json::{Value, json};

const REDIS_PASSWORD: &str = "redis-password-4Tz";

/// Beside the cluster, where its pods can reach them.
pub static KAFKA: LazyLock<Kafka> = LazyLock::new(|| Kafka::start_on(&host()).unwrap());

/// Runs a verb of the cluster's script.
fn script(verb: &str, arguments: &[&str]) -> Result<String> {
    let program = env::var("CLUSTER").context("`make e2e` runs these tests")?;
    Ok(output(Command::new(program).arg(verb).arg(env::var("CLUSTER_DIR")?).args(arguments))?.trim().into())
}

pub fn host() -> String {
    script("address", &[]).unwrap()
}

pub fn run(line: &str) -> Result<String> {
    output(&mut command(&repository(""), line)).with_context(|| line.to_owned())
}

pub fn example(name: &str) -> Result<String> {
    Ok(fs::read_to_string(repository("examples").join(name))?)
}

/// A namespace that enforces the restricted Pod Security Standard.
pub struct Namespace(pub &'static str);

impl Namespace {
    pub fn new(name: &'static str) -> Result<Self> {
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted", "pod-security.kubernetes.io/warn": "restricted"});
        Self(name).apply(
            &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
                .to_string(),
        )?;
        Ok(Self(name))
    }

    pub fn kubectl(&self, arguments: &str) -> Result<String> {
        run(&format!("kubectl --namespace {} {arguments}", self.0))
    }

    pub fn pipe(&self, arguments: &str, yaml: &str) -> Result<String> {
        let mut command =
            command(&repository(""), &format!("kubectl --namespace {} {arguments} --filename -", self.0));
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        child.stdin.take().unwrap().write_all(yaml.as_bytes())?;
        let output = child.wait_with_output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }

    pub fn apply(&self, yaml: &str) -> Result<String> {
        self.pipe("apply --validate=strict", yaml)
    }

    pub fn get(&self, what: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.kubectl(&format!("get {what} --output json"))?)?)
    }

    pub fn names(&self, what: &str) -> Result<Vec<String>> {
        Ok(self.kubectl(&format!("get {what} --output name"))?.lines().map(String::from).collect())
    }

    pub fn patch(&self, what: &str, spec: Value) -> Result<()> {
        self.kubectl(&format!("patch {what} --type merge --patch {}", json!({"spec": spec}))).map(drop)
    }

    pub fn await_status(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Result<Value> {
        let mut status = Value::Null;
        let waited = eventually(what, || {
            std::thread::sleep(std::time::Duration::from_millis(400));
            let object = self.get(what)?;
            status = object["status"].clone();
            Ok((status["observedGeneration"] == object["metadata"]["generation"] && holds(&status))
                .then_some(()))
        });
        waited.with_context(|| format!("{status:#}"))?;
        Ok(status)
    }

    /// Returns its message.
    pub fn await_condition(&self, what: &str, kind: &str, reason: &str) -> Result<String> {
        let status = self.await_status(what, |status| condition(status, kind)["reason"] == reason)?;
        Ok(condition(&status, kind)["message"].as_str().unwrap().into())
    }

    pub fn await_ready(&self, topology: &str) -> Result<()> {
        self.kubectl(&format!("wait --for condition=Ready --timeout 120s topology/{topology}")).map(drop)
    }

    /// Those that are running and are not being deleted.
    pub fn pods(&self, selector: &str) -> Result<Vec<Value>> {
        let mut pods = self.get(&format!("pods --selector {selector}"))?["items"].as_array().unwrap().clone();
        pods.retain(|pod| {
            pod["metadata"]["deletionTimestamp"].is_null() && pod["status"]["phase"] == "Running"
        });
        Ok(pods)
    }

    /// The containers of a topology's workers. A restart gives others.
    pub fn containers(&self, topology: &str) -> Result<Vec<String>> {
        Ok(self.pods(&format!("ebbway.dev/topology={topology}"))?.iter().map(container).collect())
    }

    pub fn fetch(&self, pod: &Value, path: &str) -> Result<String> {
        self.kubectl(&format!(
            "get --raw /api/v1/namespaces/{}/pods/{}:9464/proxy{path}",
            self.0,
            pod["metadata"]["name"].as_str().unwrap()
        ))
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for arguments in [
                "get all,configmaps,events",
                "describe ebbway",
                "logs --selector app.kubernetes.io/component --prefix --tail 40",
            ] {
                println!("{}", self.kubectl(arguments).unwrap_or_default());
            }
        }
    }
}

pub fn condition<'a>(status: &'a Value, kind: &str) -> &'a Value {
    status["conditions"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|it| it["type"] == kind)
        .unwrap_or(&Value::Null)
}

pub fn container(pod: &Value) -> String {
    pod["status"]["containerStatuses"][0]["containerID"]
        .as_str()
        .unwrap_or_default()
        .replace("containerd://", "")
}

pub fn kill(pod: &Value) -> Result<()> {
    script("kill", &[&container(pod)]).map(drop)
}

/// The chart, installed with a Redis of its own, and a namespace for topologies.
pub struct Release {
    pub redis: Redis,
    pub system: Namespace,
    pub tenant: Namespace,
}

impl Release {
    pub fn install(tenant: &'static str, settings: &str) -> Result<Self> {
        let redis = Redis::start(&format!("--bind 127.0.0.1 {} --requirepass {REDIS_PASSWORD}", host()))?;
        let release = Self { redis, system: Namespace::new("ebbway")?, tenant: Namespace::new(tenant)? };
        release
            .tenant
            .kubectl(&format!("create secret generic redis --from-literal password={REDIS_PASSWORD}"))?;
        let redis = json!({"url": format!("redis://{}:{}", host(), release.redis.port), "password": {"name": "redis", "key": "password"}});
        let connections =
            json!({"kafka": {"brokers": [KAFKA.address], "sessionTimeout": "6s"}, "redis": redis});
        run(&format!(
            "helm install ebbway ./helm --namespace ebbway --wait --set-json connections={connections} {} {settings}",
            images("first")
        ))?;
        Ok(release)
    }

    pub fn upgrade(&self) -> Result<()> {
        run(&format!(
            "helm upgrade ebbway ./helm --namespace ebbway --wait --reuse-values {}",
            images("second")
        ))
        .map(drop)
    }

    pub fn keys(&self) -> Result<usize> {
        Ok(self.redis.cli(&format!("--no-auth-warning --pass {REDIS_PASSWORD} dbsize"))?.parse()?)
    }

    pub fn leader(&self) -> Result<Value> {
        eventually("a leader", || {
            let holder = self.system.get("lease ebbway-operator")?["spec"]["holderIdentity"]
                .as_str()
                .unwrap_or_default()
                .to_owned();
            let pods = self.system.pods("app.kubernetes.io/component=operator")?;
            Ok(pods.into_iter().find(|pod| holder.starts_with(pod["metadata"]["name"].as_str().unwrap())))
        })
    }
}

fn images(tag: &str) -> String {
    format!(
        "--set operator.image.repository=localhost/ebbway-operator,operator.image.tag={tag},workers.image.repository=localhost/ebbway,workers.image.tag={tag}"
    )
}

impl Drop for Release {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.tenant.kubectl("delete streamtopologies --all --timeout 90s").unwrap();
            run("helm uninstall ebbway --namespace ebbway --wait").unwrap();
        }
    }
}
