//! The page that `--report` writes. It loads nothing from anywhere.

use ebbway_sdo::tuning::Delays;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{
    Answer,
    chart::{bars, curve},
    survey::{Findings, SPELL_MINUTES},
};

const CURVE_POINTS: u32 = 240;

pub fn page(topology: &str, answer: &Answer, findings: &Findings, delays: Option<Delays>) -> Markup {
    let title = format!("The expiry window of {topology}");
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style { (PreEscaped(include_str!("report.css"))) }
            }
            body {
                h1 { (title) }
                dl { @for (name, value) in answer.facts() { div { dt { (name) } dd { (value) } } } }
                h2 { "Choosing a window" }
                section { (against_the_window(answer, findings, delays)) }
                h2 { "Activity" }
                section { (activity(findings)) }
            }
        }
    }
}

fn against_the_window(answer: &Answer, findings: &Findings, delays: Option<Delays>) -> Markup {
    let [least_us, most_us] = [(0.005, 0.5), (1.0, 2.0)]
        .map(|(rate, room)| room * findings.gaps.window_for(rate).unwrap_or(1) as f64);
    let windows = (0..=CURVE_POINTS)
        .map(|step| (least_us * (most_us / least_us).powf(f64::from(step) / f64::from(CURVE_POINTS))) as i64);
    let plot = |title, caption: &str, unit, value: &dyn Fn(i64) -> f64| {
        let point = |window_us| (window_us as f64 / 1e6, value(window_us));
        curve(
            title,
            caption,
            unit,
            &Vec::from_iter(windows.clone().map(point)),
            point(answer.window.micros()),
        )
    };
    let needed_s = findings
        .gaps_by_hour
        .each_ref()
        .map(|gaps| gaps.window_for(answer.required_hit_rate).unwrap_or(0) as f64 / 1e6);
    html! {
        (plot("Hit rate", "The share of records that find their state in memory. The dashed line is the chosen window.", "%", &|window| 100.0 * findings.hit_rate(window)))
        @if let Some(delays) = delays {
            (plot("Delay", &format!("The mean, with {:.2} ms for a hit and {:.2} ms for a miss.", 1e3 * delays.hit_s, 1e3 * delays.miss_s), " ms", &|window| 1e3 * delays.mean_s(findings.hit_rate(window))))
        } @else {
            (plot("Delay", "The mean that misses add, for each millisecond of a miss. Give --hit-delay and --miss-delay for the whole.", " ms", &|window| 1.0 - findings.hit_rate(window)))
        }
        (plot("Memory", "Keys in memory, on average.", "", &|window| findings.resident_mean(window)))
        (bars("Window by hour", &format!("The smallest that meets the target in each hour of the day, in {}. The autotuner follows this.", findings.zone), " s", &numbered(0, needed_s)))
    }
}

fn activity(findings: &Findings) -> Markup {
    let minutes =
        |minutes: i64| if minutes < 60 { format!("{minutes} min") } else { format!("{} h", minutes / 60) };
    let spell_names = SPELL_MINUTES.map(|most| if most == 0 { "lone".into() } else { minutes(most) });
    let spells =
        Vec::from_iter(spell_names.into_iter().chain(["longer".into()]).zip(percentages(findings.spells)));
    let days = findings.span_us as f64 / 86_400e6;
    html! {
        (bars("Traffic by hour", &format!("Records in each hour of the day, in {}, over the whole input.", findings.zone), "", &numbered(0, findings.records_by_hour.map(|count| count as f64))))
        (bars("Active days per month", &format!("Keys, by their days with a record in a calendar month. The input spans {days:.1} days."), "%", &numbered(1, percentages(findings.active_days))))
        (bars("Active hours per day", "The days on which a key has a record, by its whole hours in spells.", "%", &numbered(0, percentages(findings.active_hours))))
        (bars("Length of spells", "Spells of up to each length. Over 10 min of silence ends one.", "%", &spells))
    }
}

fn numbered(first: u32, values: impl IntoIterator<Item = f64>) -> Vec<(String, f64)> {
    (first..).map(|number| number.to_string()).zip(values).collect()
}

fn percentages<const N: usize>(counts: [u64; N]) -> [f64; N] {
    counts.map(|count| 100.0 * count as f64 / counts.iter().sum::<u64>().max(1) as f64)
}
