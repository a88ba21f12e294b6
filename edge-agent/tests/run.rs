use std::{fs, process::Command};

use serde_json::{Value, json};

fn run(stage: Value) -> std::process::Output {
    let folder = tempfile::tempdir().unwrap();
    let source = json!({"name": "pump", "format": "csv", "key": "id", "time": {"field": "time"}, "position": {"lat": "lat", "lon": "lon"}});
    let spec = json!({"sources": [source], "stages": [stage]});
    let topology = json!({"apiVersion": "ebbway.dev/v1alpha1", "kind": "StreamTopology", "metadata": {"name": "test"}, "spec": spec});
    fs::write(folder.path().join("topology.yaml"), topology.to_string()).unwrap();
    fs::write(
        folder.path().join("pump.csv"),
        "id,time,lat,lon,bar\na,1760000403,1,1,4\nb,1760000401,1,1,2\n",
    )
    .unwrap();
    let arguments = ["run", "topology.yaml", "--input", "pump=pump.csv"];
    Command::new(env!("CARGO_BIN_EXE_ebbway-edge"))
        .args(arguments)
        .current_dir(folder.path())
        .output()
        .unwrap()
}

#[test]
fn a_query_takes_a_file_in_arrival_order() {
    let output = run(
        json!({"name": "q", "query": {"sql": "SELECT sum(bar) AS total FROM pump", "window": {"rows": 2}}}),
    );
    let total = |line| serde_json::from_str::<Value>(line).unwrap()["row"]["total"].clone();
    assert_eq!(Vec::from_iter(str::from_utf8(&output.stdout).unwrap().lines().map(total)), [4, 6]);
}

#[test]
fn a_stage_for_vehicles_is_refused() {
    let output = run(json!({"name": "fast", "input": "pump", "overspeed": {"limit": 80}}));
    assert!(
        !output.status.success()
            && String::from_utf8_lossy(&output.stderr).contains("only query and threshold")
    );
}
