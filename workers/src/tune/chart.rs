//! The report's two kinds of chart, as SVG that needs no script.

use maud::{Markup, html};

const WIDTH: f64 = 520.0;
const HEIGHT: f64 = 250.0;
const LEFT: f64 = 58.0;
const RIGHT: f64 = WIDTH - 18.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = HEIGHT - 28.0;
const MOST_LABELS: usize = 12;
const TIME_MARKS: [(f64, &str); 11] = [
    (0.001, "1 ms"),
    (0.01, "10 ms"),
    (0.1, "100 ms"),
    (1.0, "1 s"),
    (10.0, "10 s"),
    (60.0, "1 min"),
    (600.0, "10 min"),
    (3600.0, "1 h"),
    (21_600.0, "6 h"),
    (86_400.0, "1 d"),
    (604_800.0, "7 d"),
];

/// A vertical axis from zero, in round steps.
struct Axis<'a> {
    step: f64,
    steps: u32,
    unit: &'a str,
}

impl<'a> Axis<'a> {
    fn new(values: impl Iterator<Item = f64>, unit: &'a str) -> Self {
        let most = Some(values.fold(0.0, f64::max)).filter(|most| *most > 0.0).unwrap_or(1.0);
        let power = 10f64.powf((most / 5.0).log10().floor());
        let step =
            [1.0, 2.0, 5.0].into_iter().find(|step| step * power * 5.0 >= most).unwrap_or(10.0) * power;
        Self { step, steps: (most / step).ceil() as u32, unit }
    }

    fn y(&self, value: f64) -> f64 {
        tenths(BOTTOM - (BOTTOM - TOP) * value / (self.step * f64::from(self.steps)))
    }

    fn label(&self, value: f64) -> String {
        let (scale, prefix) = [(1e6, "M"), (1e3, "k")]
            .into_iter()
            .find(|(scale, _)| value >= 10.0 * scale)
            .unwrap_or((1.0, ""));
        format!("{}{prefix}{}", (value / scale * 1000.0).round() / 1000.0, self.unit)
    }

    fn frame(&self, title: &str, caption: &str, marks: Markup) -> Markup {
        html! {
            figure {
                h3 { (title) }
                svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" aria-label=(title) {
                    @for value in (0..=self.steps).map(|step| f64::from(step) * self.step) {
                        line.grid x1=(LEFT) x2=(RIGHT) y1=(self.y(value)) y2=(self.y(value)) {}
                        text x=(LEFT - 6.0) y=(self.y(value) + 4.0) text-anchor="end" { (self.label(value)) }
                    }
                    (marks)
                }
                figcaption { (caption) }
            }
        }
    }
}

fn tenths(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}

/// A value against windows in seconds, which ascend on a logarithmic axis. `chosen` is marked.
pub fn curve(title: &str, caption: &str, unit: &str, points: &[(f64, f64)], chosen: (f64, f64)) -> Markup {
    let axis = Axis::new(points.iter().map(|point| point.1), unit);
    let [first, last] = [points.first(), points.last()].map(|point| point.map_or(1.0, |point| point.0));
    let x = |seconds: f64| {
        tenths(LEFT + (RIGHT - LEFT) * (seconds.max(first) / first).ln() / (last / first).ln())
    };
    let line =
        Vec::from_iter(points.iter().map(|&(seconds, value)| format!("{},{}", x(seconds), axis.y(value))));
    let marks = html! {
        @for (seconds, label) in TIME_MARKS.into_iter().filter(|(seconds, _)| (first..=last).contains(seconds)) {
            line.grid x1=(x(seconds)) x2=(x(seconds)) y1=(TOP) y2=(BOTTOM) {}
            text x=(x(seconds)) y=(BOTTOM + 18.0) text-anchor="middle" { (label) }
        }
        polyline points=(line.join(" ")) {}
        line.chosen x1=(x(chosen.0)) x2=(x(chosen.0)) y1=(TOP) y2=(BOTTOM) {}
        circle cx=(x(chosen.0)) cy=(axis.y(chosen.1)) r="4" { title { (axis.label(chosen.1)) } }
    };
    axis.frame(title, caption, marks)
}

pub fn bars(title: &str, caption: &str, unit: &str, bars: &[(String, f64)]) -> Markup {
    let axis = Axis::new(bars.iter().map(|bar| bar.1), unit);
    let width = (RIGHT - LEFT) / bars.len() as f64;
    let marks = html! {
        @for (index, (label, value)) in bars.iter().enumerate() {
            @let left = LEFT + width * index as f64;
            rect x=(tenths(left + 0.1 * width)) width=(tenths(0.8 * width)) y=(axis.y(*value)) height=(tenths(BOTTOM - axis.y(*value))) {
                title { (label) ": " (axis.label(*value)) }
            }
            @if index % bars.len().div_ceil(MOST_LABELS) == 0 {
                text x=(tenths(left + width / 2.0)) y=(BOTTOM + 18.0) text-anchor="middle" { (label) }
            }
        }
    };
    axis.frame(title, caption, marks)
}
