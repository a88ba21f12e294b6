//! What a gateway counts. No label holds a terminal's number.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use opentelemetry::{KeyValue, metrics::Meter};

macro_rules! counts {
    ($($count:ident: $metric:literal $label:literal,)*) => {
        #[derive(Clone, Copy)]
        pub enum Count { $($count),* }
        const SERIES: &[(&str, &str)] = &[$(($metric, $label)),*];
    };
}

counts! {
    Positions: "positions" "",
    Frames: "frames" "taken",
    BadFrames: "frames" "bad",
    Unauthenticated: "frames" "unauthenticated",
    Foreign: "frames" "foreign",
    Raw: "raw_messages" "",
    Registered: "logins" "registered",
    Authenticated: "logins" "authenticated",
    NotEnrolled: "logins" "notEnrolled",
    Taken: "logins" "taken",
    WrongCode: "logins" "wrongCode",
    Idle: "closed" "idle",
    Replaced: "closed" "replaced",
    Crowded: "closed" "crowded",
    Revoked: "closed" "revoked",
    Sent: "downlinks" "sent",
    Answered: "downlinks" "answered",
    Expired: "downlinks" "expired",
    Terminals: "connections" "authenticated",
    Strangers: "connections" "unauthenticated",
}

#[derive(Default)]
pub struct Counts {
    values: [AtomicU64; SERIES.len()],
    is_listening: AtomicBool,
    is_failing: AtomicBool,
}

impl Counts {
    /// Only one thread counts.
    #[inline]
    pub fn add(&self, count: Count, more: usize) {
        let value = &self.values[count as usize];
        value.store(value.load(Relaxed) + more as u64, Relaxed);
    }

    pub fn set(&self, count: Count, value: usize) {
        self.values[count as usize].store(value as u64, Relaxed);
    }

    pub fn set_listening(&self, is_listening: bool) {
        self.is_listening.store(is_listening, Relaxed);
    }

    pub fn set_failing(&self, is_failing: bool) {
        self.is_failing.store(is_failing, Relaxed);
    }

    pub fn is_ready(&self) -> bool {
        self.is_listening.load(Relaxed) && !self.is_failing.load(Relaxed)
    }

    pub fn show(self: &Arc<Self>, meter: &Meter) {
        for (metric, _) in SERIES.chunk_by(|a, b| a.0 == b.0).map(|series| series[0]) {
            let (counts, name) = (self.clone(), format!("ebbway_gateway_{metric}"));
            let observe = move |observer: &dyn opentelemetry::metrics::AsyncInstrument<u64>| {
                for ((_, label), value) in
                    SERIES.iter().zip(&counts.values).filter(|((of, _), _)| *of == metric)
                {
                    observer.observe(
                        value.load(Relaxed),
                        (!label.is_empty()).then(|| KeyValue::new("kind", *label)).as_slice(),
                    );
                }
            };
            if metric == "connections" {
                meter.u64_observable_gauge(name).with_callback(observe).build();
            } else {
                meter.u64_observable_counter(name).with_callback(observe).build();
            }
        }
    }
}
