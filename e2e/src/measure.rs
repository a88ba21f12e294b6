use std::{
    fs::{self, File},
    path::Path,
    process::{Command, Stdio},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use wait4::Wait4;

/// What a process took, over all its threads.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// User and system time.
    pub cpu_s: f64,
    pub wall_s: f64,
    pub peak_mib: f64,
}

impl Usage {
    /// Runs a command to its end, with its output going to `output`.
    ///
    /// A child's peak memory is never under that of its parent, so keep this process small.
    pub fn of(command: &mut Command, output: &Path) -> Result<Self> {
        Self::measure(command.stdout(File::create(output)?), &output.with_extension("log"))
    }

    /// The same, for a command whose output is too large to keep.
    pub fn quiet(command: &mut Command, log: &Path) -> Result<Self> {
        Self::measure(command.stdout(Stdio::null()), log)
    }

    fn measure(command: &mut Command, log: &Path) -> Result<Self> {
        let started = Instant::now();
        let ended = command.stderr(File::create(log)?).spawn()?.wait4()?;
        ensure!(ended.status.success(), "{command:?} failed:\n{}", fs::read_to_string(log)?);
        Ok(Self {
            cpu_s: (ended.rusage.utime + ended.rusage.stime).as_secs_f64(),
            wall_s: started.elapsed().as_secs_f64(),
            peak_mib: ended.rusage.maxrss as f64 / f64::from(1 << 20),
        })
    }

    /// What running processes have taken together.
    pub fn so_far(ids: &[u32], started: Instant) -> Result<Self> {
        const TICKS_PER_SECOND: f64 = 100.0;
        let mut usage = Self { cpu_s: 0.0, wall_s: started.elapsed().as_secs_f64(), peak_mib: 0.0 };
        for id in ids {
            let (stat, status) = (
                fs::read_to_string(format!("/proc/{id}/stat"))?,
                fs::read_to_string(format!("/proc/{id}/status"))?,
            );
            // The user and system time of the process and of its ended children.
            for ticks in stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(11).take(4) {
                usage.cpu_s += ticks.parse::<f64>()? / TICKS_PER_SECOND;
            }
            let peak_kib = status
                .lines()
                .find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"))
                .context("the process has ended")?;
            usage.peak_mib += peak_kib.trim().parse::<f64>()? / 1024.0;
        }
        Ok(usage)
    }

    /// The median of each figure.
    pub fn median(runs: &[Self]) -> Self {
        let median = |figure: fn(&Self) -> f64| median(runs.iter().map(figure).collect());
        Self {
            cpu_s: median(|run| run.cpu_s),
            wall_s: median(|run| run.wall_s),
            peak_mib: median(|run| run.peak_mib),
        }
    }
}

pub fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}
