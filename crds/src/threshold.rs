use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Interval, Problem};

const MAX_BANDS: usize = 1024;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Threshold {
    /// The field that says which kind of reading a row is, for bands that have a `kind`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind_field: Option<String>,
    /// The ranges that readings should stay in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_BANDS))]
    pub bands: Vec<Band>,
    /// Raises an alarm when a key has sent nothing for longer than this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub silence: Option<Interval>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Band {
    /// The name that its events carry; its `kind` by default, or else its `field`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The field with the reading.
    pub field: String,
    /// Takes only the rows that have this in `kindField`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// A reading below this starts an alarm.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<f64>,
    /// A reading above this starts an alarm.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<f64>,
    /// How far back inside the band a reading must be to end the alarm.
    #[serde(default)]
    #[schemars(range(min = 0))]
    pub hysteresis: f64,
    /// How long readings must stay outside the band for the alarm to count.
    #[serde(default)]
    pub min_duration: Interval,
}

impl Band {
    pub fn name(&self) -> &str {
        self.name.as_ref().or(self.kind.as_ref()).unwrap_or(&self.field)
    }
}

impl Threshold {
    pub(crate) fn problem(&self, path: &str) -> Option<Problem> {
        let at = |field: &str, message: &str| Some(Problem::new(format!("{path}{field}"), message));
        match self.silence {
            None if self.bands.is_empty() => return at("", "needs `bands`, `silence` or both"),
            Some(silence) if silence.0.is_zero() => return at(".silence", "must be longer than 0s"),
            _ if self.bands.len() > MAX_BANDS => return at(".bands", &format!("the limit is {MAX_BANDS}")),
            _ => {}
        }
        self.bands.iter().enumerate().find_map(|(index, band)| {
            let at = |field: &str, message: &str| at(&format!(".bands[{index}]{field}"), message);
            match *band {
                Band { min: None, max: None, .. } => at("", "needs `min`, `max` or both"),
                Band { hysteresis: ..0.0, .. } => at(".hysteresis", "must be at least 0"),
                Band { min: Some(min), max: Some(max), .. } if min > max => at(".min", "is above `max`"),
                Band { min: Some(min), max: Some(max), hysteresis, .. } if hysteresis > max - min => {
                    at(".hysteresis", "is wider than the band, so no alarm would end")
                }
                Band { kind: Some(_), .. } if self.kind_field.is_none() => {
                    at(".kind", "needs the stage's `kindField`")
                }
                _ if self.bands[..index].iter().any(|other| other.name() == band.name()) => {
                    at("", &format!("another band is called `{}`: give this one a `name`", band.name()))
                }
                _ => None,
            }
        })
    }
}
