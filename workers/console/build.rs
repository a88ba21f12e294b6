//! Builds the console with npm, outside the sources. `EBBWAY_CONSOLE` names a folder where it is built already.

use std::{
    env,
    error::Error,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

const SOURCES: [&str; 5] = ["package.json", "package-lock.json", "build.mjs", "tsconfig.json", "src"];

fn run(command: &mut Command) -> Result<(), Box<dyn Error>> {
    let status = command.status();
    let status = status.map_err(|error| {
        format!("cannot run {command:?}; the console needs Node.js 26 or later, with npm: {error}")
    })?;
    if status.success() { Ok(()) } else { Err(format!("{command:?} has failed").into()) }
}

fn build(out: &Path) -> Result<PathBuf, Box<dyn Error>> {
    let (copy, built) = (out.join("console"), out.join("built"));
    for stale in [copy.join("src"), built.clone()] {
        _ = fs::remove_dir_all(stale);
    }
    fs::create_dir_all(&copy)?;
    run(Command::new("cp").arg("-R").args(SOURCES).arg(&copy))?;
    let (locked, installed) = (fs::read("package-lock.json")?, copy.join("node_modules/.installed"));
    if fs::read(&installed).ok().as_ref() != Some(&locked) {
        run(Command::new("npm")
            .args(["ci", "--omit=dev", "--ignore-scripts", "--no-audit", "--no-fund"])
            .current_dir(&copy))?;
        fs::write(installed, locked)?;
    }
    run(Command::new("node").arg("build.mjs").arg(&built).current_dir(&copy)).map(|()| built)
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed=EBBWAY_CONSOLE");
    let (out, given) =
        (PathBuf::from(env::var("OUT_DIR")?), env::var_os("EBBWAY_CONSOLE").map(PathBuf::from));
    for path in given.clone().map_or_else(|| SOURCES.map(PathBuf::from).into(), |folder| vec![folder]) {
        println!("cargo::rerun-if-changed={}", path.display());
    }
    let mut files = Vec::new();
    for entry in fs::read_dir(given.map_or_else(|| build(&out), Ok)?)? {
        let entry = entry?;
        files.push(format!("({:?}, include_bytes!({:?}))", entry.file_name(), entry.path().canonicalize()?));
    }
    files.sort();
    Ok(fs::write(out.join("files.rs"), format!("&[{}]", files.join(", ")))?)
}
