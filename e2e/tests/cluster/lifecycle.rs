//! One topology from `helm install` to its deletion, with fixes coming all the while.

use std::{env, fs, process::Command, thread, time::Duration};

use anyhow::Result;
use ebbway_e2e::{
    distinct, repository,
    server::{eventually, output},
};
use serde_json::{Value, json};

use crate::{
    fleet::{Fleet, Sent},
    harness::*,
};

const VANS: &str = "topology/vans";
const SAMPLES: u32 = 10;
const POLICY: &str = "sdopolicy/vans";
const WORKERS: &str = "ebbway.dev/topology=vans,app.kubernetes.io/component=workers";

#[test]
#[ignore = "needs a cluster: `make e2e`"]
fn a_topology_lives_through_edits_kills_and_an_upgrade_with_nothing_lost_or_counted_twice() {
    let release = Release::install("fleet", "--set operator.replicas=2,operator.tuningPeriod=2s").unwrap();
    release.tenant.apply(&example("cluster.yaml").unwrap()).unwrap();
    release.tenant.await_ready("vans").unwrap();
    let fleet = Fleet::start(20);
    type Step = fn(&Release, &Fleet) -> Result<()>;
    let steps: [(&str, Step); 8] = [
        ("starting", shows_its_traffic),
        ("rescaling", rescales),
        ("changing a window", takes_a_new_window),
        ("killing a worker", survives_a_killed_worker),
        ("killing the operator in a rollout", survives_a_killed_operator),
        ("applying bad specs", refuses_bad_specs),
        ("tuning", tunes),
        ("upgrading the chart", upgrades),
    ];
    for (name, step) in steps {
        step(&release, &fleet).expect(name);
        thread::sleep(Duration::from_secs(2));
        println!("{name}: the longest wait for an alert was {:.2?}", fleet.catch_up().expect(name));
    }
    has_every_result_once(&fleet.stop().unwrap()).unwrap();
    is_deleted(&release).unwrap();
}

fn shows_its_traffic(release: &Release, _: &Fleet) -> Result<()> {
    let is_plausible = |traffic: &Value| {
        (500..2000).contains(&traffic["recordsPerSecond"].as_i64().unwrap_or(0)) && traffic["lag"].is_i64()
    };
    release.tenant.await_status(VANS, |status| is_plausible(&status["traffic"]))?;
    assert_eq!(
        release.tenant.names("deployments")?,
        ["deployment.apps/vans-stages", "deployment.apps/vans-workers"]
    );
    Ok(())
}

fn rescales(Release { tenant, .. }: &Release, _: &Fleet) -> Result<()> {
    for replicas in [3, 1, 4, 2] {
        if replicas == 4 {
            // With no metrics server, its lower bound is all that can make an autoscaler act.
            tenant.kubectl(&format!("autoscale {VANS} --min 4 --max 8"))?;
            eventually("the autoscaler", || {
                Ok((tenant.get(VANS)?["spec"]["parallelism"] == 4).then_some(()))
            })?;
            tenant.kubectl("delete hpa vans")?;
        } else {
            tenant.kubectl(&format!("scale {VANS} --replicas {replicas}"))?;
        }
        tenant.await_ready("vans")?;
        let has_partitions = |pod: &Value| {
            tenant.fetch(pod, "/metrics").is_ok_and(|text| text.contains("ebbway_lag_records{"))
        };
        eventually("all workers to have partitions", || {
            Ok(Some(tenant.pods(WORKERS)?)
                .filter(|pods| pods.len() == replicas && pods.iter().all(has_partitions)))
        })?;
    }
    Ok(())
}

fn edit_window(tenant: &Namespace, size: &str) -> Result<String> {
    tenant.apply(&example("cluster.yaml")?.replace("size: 10m", &format!("size: {size}")))
}

fn takes_a_new_window(Release { tenant, .. }: &Release, _: &Fleet) -> Result<()> {
    let before = tenant.containers("vans")?;
    edit_window(tenant, "3m")?;
    tenant.await_ready("vans")?;
    assert!(tenant.containers("vans")?.iter().all(|container| !before.contains(container)));
    assert_eq!(tenant.pods(WORKERS)?.len(), 2, "a file with no parallelism leaves the scale alone");
    let time = |row: &Value, field: &str| {
        row[field].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second()
    };
    eventually("a result of the new window", || {
        Ok(KAFKA
            .read("vans.results")?
            .iter()
            .any(|row| time(row, "time") - time(row, "start") == 180)
            .then_some(()))
    })
}

fn survives_a_killed_worker(Release { tenant, .. }: &Release, _: &Fleet) -> Result<()> {
    kill(&tenant.pods(WORKERS)?[0])?;
    kill(&tenant.pods("app.kubernetes.io/component=stages")?[0])
}

fn survives_a_killed_operator(release: &Release, _: &Fleet) -> Result<()> {
    let (tenant, leader) = (&release.tenant, release.leader()?);
    let holder =
        || release.system.get("lease ebbway-operator").map(|lease| lease["spec"]["holderIdentity"].clone());
    let (held_by, generation) =
        (holder()?, tenant.get("deployment/vans-workers")?["metadata"]["generation"].clone());
    edit_window(tenant, "4m")?;
    eventually("the workers to be stopped", || {
        Ok((tenant.get("deployment/vans-workers")?["metadata"]["generation"] != generation).then_some(()))
    })?;
    kill(&leader)?;
    tenant.await_ready("vans")?;
    eventually("another leader", || {
        Ok(Some(holder()?).filter(|holder| *holder != held_by && !holder.is_null()))
    })
    .map(drop)
}

fn refuses_bad_specs(Release { tenant, .. }: &Release, _: &Fleet) -> Result<()> {
    let (before, good) =
        (tenant.containers("vans")?, example("cluster.yaml")?.replace("size: 10m", "size: 4m"));
    let hook = "{name: map, webhook: {urlFrom: {name: dispatch, key: url}}}";
    for (right, wrong, reason, says) in [
        ("id, avg(speed)", "id, avrg(speed)", "InvalidSpec", "did you mean `avg`?"),
        ("\"radius\": 100", "\"radius\": -1", "InvalidSpec", "depot.geojson"),
        ("nodeSelector: {kubernetes.io/os: linux}", "image: busybox", "InvalidSpec", "`workers.images`"),
        (
            "nodeSelector: {kubernetes.io/os: linux}",
            "affinity: {nodAffinity: {}}",
            "InvalidSpec",
            "nodAffinity",
        ),
        ("{name: map, liveView: {}}", hook, "TrialFailed", "cannot read the secret"),
        (
            "topic: vans.positions",
            "topic: lorries.positions",
            "TrialFailed",
            "the state is that of topic vans.positions",
        ),
    ] {
        tenant.apply(&good.replace(right, wrong))?;
        let says_why = |accepted: &Value| {
            accepted["reason"] == reason && accepted["message"].as_str().unwrap().contains(says)
        };
        let status = tenant.await_status(VANS, |status| says_why(condition(status, "Accepted")))?;
        assert_eq!(condition(&status, "Ready")["status"], "True");
        assert!(tenant.kubectl(&format!("events --for {VANS} --types Warning"))?.contains(says), "{says}");
    }
    assert_eq!(tenant.containers("vans")?, before);
    // A moment with no worker running is no reason to let the edit through.
    tenant.kubectl("delete pods --selector ebbway.dev/topology=vans")?;
    eventually("new workers", || Ok((tenant.containers("vans")?.len() == before.len()).then_some(())))?;
    assert_eq!(condition(&tenant.get(VANS)?["status"], "Accepted")["reason"], "TrialFailed");
    tenant.apply(&good)?;
    tenant.await_ready("vans")?;
    assert_eq!(
        tenant.names("jobs,configmaps --selector ebbway.dev/topology")?.len(),
        3,
        "the file, the fences and the limits"
    );
    Ok(())
}

fn seconds(window: &Value) -> f64 {
    window.as_str().unwrap_or("0s").parse::<jiff::SignedDuration>().unwrap().as_secs_f64()
}

/// The hit rate by the workers' own counters, and the mean of those that the status predicts meanwhile.
fn measure_hit_rate(tenant: &Namespace) -> Result<(f64, f64)> {
    let counts = || {
        let text = tenant
            .pods(WORKERS)?
            .iter()
            .map(|pod| tenant.fetch(pod, "/metrics"))
            .collect::<Result<String>>()?;
        let count = |result: &str| {
            text.lines()
                .filter(|line| line.contains(result))
                .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
                .sum::<f64>()
        };
        anyhow::Ok((count("result=\"hit\""), count("result=\"miss\"")))
    };
    let (before, mut predicted) = (counts()?, 0.0);
    for _ in 0..SAMPLES {
        thread::sleep(Duration::from_secs(2));
        predicted += tenant.get(POLICY)?["status"]["topologies"][0]["predictedHitRate"].as_f64().unwrap()
            / f64::from(SAMPLES);
    }
    let after = counts()?;
    Ok(((after.0 - before.0) / (after.0 - before.0 + after.1 - before.1), predicted))
}

fn tunes(Release { tenant, .. }: &Release, fleet: &Fleet) -> Result<()> {
    let before = tenant.containers("vans")?;
    for longest_gap_s in [20, 90, 40] {
        fleet.set_longest_gap(longest_gap_s);
        let smallest_s = 1.0 + 0.95 * (longest_gap_s - 1) as f64;
        tenant.await_status(POLICY, |status| {
            let tuning = &status["topologies"][0];
            let is_close = (smallest_s..1.15 * smallest_s).contains(&seconds(&tuning["window"]));
            is_close
                && tuning["appliedWindow"] == tuning["window"]
                && condition(status, "TargetMet")["status"] == "True"
        })?;
        let ((measured, predicted), tuning) =
            (measure_hit_rate(tenant)?, tenant.get(POLICY)?["status"]["topologies"][0].take());
        println!("gaps of up to {longest_gap_s} s: {measured:.4} hits, {predicted:.4} predicted; {tuning}");
        assert!(measured >= 0.94 && (measured - predicted).abs() <= 0.01);
        assert!(tuning["residentKeys"].as_i64() > Some(300) && seconds(&tuning["delay"]) > 0.0);
    }
    for (policy, reason, says) in [
        (json!({"maxObjects": 40}), "MemoryCap", "raise the cap"),
        (json!({"maxObjects": null, "autotune": {"maxExpiry": "10s"}}), "Unreachable", "`maxExpiry` is 10s"),
        (
            json!({"autotune": {"maxExpiry": "1h", "targetHitRate": null, "targetDelay": "1s"}}),
            "OnTarget",
            "a mean delay of 1s",
        ),
    ] {
        tenant.patch(POLICY, policy)?;
        assert!(tenant.await_condition(POLICY, "TargetMet", reason)?.contains(says));
    }
    assert_eq!(tenant.containers("vans")?, before, "no worker has restarted");
    Ok(())
}

fn upgrades(release: &Release, _: &Fleet) -> Result<()> {
    let tenant = &release.tenant;
    tenant.patch(POLICY, json!({"autotune": {"targetHitRate": 0.95, "targetDelay": null}}))?;
    let learnt = || {
        let profile: Value = serde_json::from_str(
            tenant.get("configmap/vans-limits")?["data"]["profile-1.json"].as_str().unwrap(),
        )?;
        let slots =
            profile["windows_us"].as_array().unwrap().iter().enumerate().filter(|(_, window)| **window != 0);
        anyhow::Ok(Vec::from_iter(
            slots.map(|(slot, _)| slot).filter(|_| profile["target"]["HitRate"] == 0.95),
        ))
    };
    let slot = eventually("a half hour to be learnt", || Ok(learnt()?.first().copied()))?;
    release.upgrade()?;
    let is_upgraded = |pod: &Value| pod["spec"]["containers"][0]["image"] == "localhost/ebbway:second";
    eventually("the new image", || {
        Ok(Some(tenant.pods(WORKERS)?).filter(|pods| pods.len() == 2 && pods.iter().all(is_upgraded)))
    })?;
    tenant.await_ready("vans")?;
    tenant.await_condition(VANS, "TargetMet", "OnTarget")?;
    assert!(learnt()?.contains(&slot), "the profile outlasts the operator");
    Ok(())
}

fn has_every_result_once(sent: &Sent) -> Result<()> {
    let input = tempfile::NamedTempFile::new()?;
    fs::write(&input, sent.lines.join("\n"))?;
    let mut local = Command::new(format!("{}/ebbway", env::var("BINARIES")?));
    let local = output(
        local
            .arg("run")
            .arg(repository("examples/cluster.yaml"))
            .arg(format!("--input=vans={}", input.path().display())),
    )?;
    let is_compared = |event: &Value| event["stage"] != "pace";
    let expected =
        distinct(local.lines().map(|line| serde_json::from_str(line).unwrap()).filter(is_compared))?;
    let found = eventually("the last windows", || {
        let found = distinct(
            KAFKA.read("vans.alerts")?.into_iter().chain(KAFKA.read("vans.results")?).filter(is_compared),
        )?;
        Ok(Some(found).filter(|found| found.len() >= expected.len()))
    })?;
    assert_eq!(found.values().filter(|event| event["stage"] == "zones").count(), sent.crossings);
    assert_eq!(
        found.values().filter_map(|event| event["row"]["fixes"].as_u64()).sum::<u64>(),
        sent.lines.len() as u64
    );
    assert!(found == expected, "the events differ from those of a local run");
    println!("{} fixes gave the {} events of a local run", sent.lines.len(), found.len());
    Ok(())
}

fn is_deleted(release: &Release) -> Result<()> {
    let (tenant, file) = (&release.tenant, example("cluster.yaml")?);
    let own_topics =
        || anyhow::Ok(KAFKA.topics()?.iter().filter(|topic| topic.starts_with("ebbway.fleet.vans.")).count());
    let delete = || {
        tenant.pipe("delete --timeout 120s", &file)?;
        eventually("its objects to go", || {
            Ok(tenant.names("all,configmaps,pdb --selector ebbway.dev/topology")?.is_empty().then_some(()))
        })
    };
    let alerts = KAFKA.size("vans.alerts")?;
    delete()?;
    assert!(release.keys()? > 400 && own_topics()? > 0);

    tenant.apply(&file.replace("  partitions: 8", "  partitions: 8\n  deletionPolicy: Delete"))?;
    tenant.await_status(VANS, |status| status["traffic"]["lag"] == 0)?;
    assert_eq!(KAFKA.size("vans.alerts")?, alerts, "it goes on from its stored state");
    delete()?;
    assert_eq!((release.keys()?, own_topics()?, KAFKA.size("vans.alerts")?), (0, 0, alerts));
    Ok(())
}
