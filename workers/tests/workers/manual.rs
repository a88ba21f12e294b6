//! The manual's commands, topologies and links, as they are written. Only servers' addresses are replaced.

use std::{env, fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use ebbway_e2e::{
    api::Api,
    manual, repository,
    s3::duckdb,
    server::{Server, eventually, free_port, output},
};
use serde_json::{Value, json};

use crate::{harness::*, platform::*};

/// A site's folder, with the examples in it.
struct Shell<'a> {
    site: &'a Site,
    replacements: Vec<(&'static str, String)>,
    jobs: Vec<Server>,
}

impl<'a> Shell<'a> {
    fn new(site: &'a Site) -> Result<Self> {
        let terminals = format!("127.0.0.1:{}", free_port()?);
        let replacements = vec![
            ("localhost:9092", KAFKA.address.clone()),
            ("localhost:6379", format!("127.0.0.1:{}", site.redis.port)),
            ("http://localhost:8080", format!("http://127.0.0.1:{}", free_port()?)),
            ("localhost:6808", terminals.clone()),
            ("run examples/rental.yaml", format!("run examples/rental.yaml --terminals {terminals}")),
            ("ebbway worker", "ebbway worker --listen 127.0.0.1:0".into()),
        ];
        let shell = Self { site, replacements, jobs: Vec::new() };
        fs::create_dir(site.path("examples"))?;
        for example in manual::examples()? {
            fs::write(site.path(&example), shell.adapt(&fs::read_to_string(repository(&example))?))?;
        }
        Ok(shell)
    }

    fn adapt(&self, text: &str) -> String {
        self.replacements.iter().fold(text.into(), |text, (from, to)| text.replace(from, to))
    }

    fn command(&self, line: &str) -> Result<Command> {
        let binaries = Path::new(env!("CARGO_BIN_EXE_ebbway")).parent().unwrap().display();
        let mut bash = Command::new("bash");
        bash.args(["-o", "pipefail", "-c", &self.adapt(line)]).current_dir(self.site.path(""));
        bash.env("PATH", format!("{binaries}:{}", env::var("PATH")?)).env("no_proxy", "*");
        Ok(bash)
    }

    /// A line that ends with `&` goes on until the shell is dropped.
    fn run(&mut self, line: &str) -> Result<String> {
        let Some(line) = line.strip_suffix('&') else {
            return output(&mut self.command(line)?).context(line.to_owned());
        };
        let log = self.site.path(&format!("job{}.log", self.jobs.len()));
        self.jobs.push(Server::start(&mut self.command(&format!("exec {line}"))?, &log)?);
        Ok(String::new())
    }

    /// Runs the commands of a page or an example that are for this machine, and returns their output.
    fn follow(&mut self, file: &str) -> Result<String> {
        let is_for_here =
            |line: &String| ["ebbway ", "xargs ", "curl "].iter().any(|name| line.starts_with(name));
        let lines = Vec::from_iter(manual::commands(file)?.into_iter().filter(is_for_here));
        ensure!(!lines.is_empty(), "{file} has no commands");
        lines.iter().map(|line| self.run(line)).collect()
    }
}

fn has_all(text: &str, words: &[&str]) {
    assert!(
        words.iter().all(|word| text.contains(word)),
        "{words:?} in {}",
        &text[..text.floor_char_boundary(2000)]
    );
}

#[test]
fn commands_on_files() -> Result<()> {
    let site = Site::new()?;
    let (mut shell, topology) = (Shell::new(&site)?, manual::blocks("README.md", "yaml")?.remove(0));
    fs::write(site.path("fleet.yaml"), &topology)?;
    fs::write(site.path("taxis.yaml"), topology.replace("buses", "taxis"))?;
    shell.run("ebbway simulate --fences depots.geojson | sed '1c vehicle_id,timestamp,longitude,latitude,speed' | gzip >monday.csv.gz")?;
    has_all(&shell.follow("README.md")?, &["fence.enter", "overspeed.start", "\"buses\":"]);
    has_all(&shell.follow("docs/tuning.md")?, &["where 94.99% is needed"]);

    fs::write(site.path("new-rules.yaml"), topology.replace("limit: 80", "limit: 70"))?;
    shell.run("ebbway run fleet.yaml --input buses=monday.csv.gz --fences depots.geojson --archive raw")?;
    has_all(&shell.follow("docs/history.md")?, &["fence.enter", "\"limit\":70"]);

    has_all(&shell.follow("examples/depot.yaml")?, &["fence.enter"]);
    has_all(&shell.follow("examples/fleet.yaml")?, &["fence.enter", "overspeed.end"]);
    has_all(&shell.follow("examples/machines.yaml")?, &["threshold.start"]);
    has_all(&shell.follow("examples/statistics.yaml")?, &["\"row\""]);

    shell.run(
        "ebbway simulate --format jsonl | ebbway run examples/depot.yaml --input cars=- --archive raw",
    )?;
    assert!(duckdb(&site.path(""), &manual::blocks("docs/history.md", "sql")?[1])?.contains("car-1"));
    Ok(())
}

#[test]
fn commands_on_servers() -> Result<()> {
    let site = Site::of_terminals(json!({}))?;
    let mut shell = Shell::new(&site)?;
    shell.follow("examples/service.yaml")?;
    eventually("an entry", || {
        let events = KAFKA.read("fleet.events").unwrap_or_default();
        Ok(events.iter().any(|event| event["type"] == "fence.enter").then_some(()))
    })?;
    shell.jobs.clear();

    shell.follow("examples/rental.yaml")?;
    shell.jobs[0].await_log("\"key\":\"0139")?;
    shell.follow("docs/commands.md")?;

    site.ebbway("check site.yaml")?;
    shell.run("cp site.yaml fleet.yaml; seq 13800138002 13800138009 >numbers.txt")?;
    shell.follow("docs/terminals.md").map(drop)
}

#[test]
fn calls_and_queries() -> Result<()> {
    let mut platform = Platform::start(Setting::Cluster, |site| site.spec["api"] = json!({}))?;
    platform.api = Api::new(&platform.api.url, None)?;
    let mut shell = Shell::new(&platform.site)?;
    shell.replacements =
        vec![("localhost:8080/", platform.api.url.clone()), ("curl", "curl --fail-with-body".into())];
    fs::write(platform.site.path("depot.geojson"), circle("depot", DEPOT).to_string())?;
    has_all(&shell.follow("docs/api.md")?, &["\"enrolled\":1", "time,lat,lon,speed"]);
    platform.postgres.as_ref().unwrap().sql(&manual::blocks("docs/history.md", "sql")?[0]).map(drop)
}

/// Puts a fragment where it belongs, in a topology that has all that the fragments name.
fn completed(fragment: Value) -> Value {
    let source = |name| json!({"name": name, "key": "id", "time": {"field": "time"}, "position": {"lat": "lat", "lon": "lon", "speed": "speed"}});
    let mut spec = json!({
        "sdoPolicy": "test",
        "sources": [source("buses"), source("readings"), {"name": "cars", "format": "jt808", "terminals": {}}],
        "stages": [{"name": "speeding", "input": "cars", "overspeed": {"limit": 80}}],
    });
    let mut policy = json!({});
    match fragment.get("spec").unwrap_or(&fragment).clone() {
        Value::Array(items) => {
            let is_stage = ["query", "input"].iter().any(|field| items[0].get(field).is_some());
            spec[if is_stage { "stages" } else { "sources" }].as_array_mut().unwrap().extend(items);
        }
        fields if fields.get("autotune").is_some() => policy = fields,
        fields if fields.get("obd").is_some() => spec["sources"][2]["terminals"] = fields,
        mut fields => spec.as_object_mut().unwrap().append(fields.as_object_mut().unwrap()),
    }
    json!([spec, policy])
}

#[test]
fn every_piece_of_yaml_passes_check() -> Result<()> {
    let mut site = Site::new()?;
    for page in &manual::pages()?[1..] {
        for block in manual::blocks(page, "yaml")? {
            [site.spec, site.policy] = serde_json::from_value(completed(serde_yaml::from_str(&block)?))?;
            site.ebbway("check site.yaml").with_context(|| format!("{page}:\n{block}"))?;
        }
    }
    Ok(())
}

#[test]
fn every_link_leads_somewhere() -> Result<()> {
    let anchor = |heading: &str| {
        let kept = heading
            .trim_start_matches(['#', ' '])
            .chars()
            .filter(|it| it.is_alphanumeric() || " -".contains(*it));
        String::from_iter(kept).to_lowercase().replace(' ', "-")
    };
    for page in manual::pages()? {
        let (path, text) = (repository(&page), fs::read_to_string(repository(&page))?);
        for link in text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next())
            .filter(|link| !link.contains("://"))
        {
            let (file, section) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_section =
                |text: String| text.lines().any(|line| line.starts_with('#') && anchor(line) == section);
            assert!(
                target.exists() && (section.is_empty() || has_section(fs::read_to_string(target)?)),
                "{page}: {link}"
            );
        }
    }
    Ok(())
}
