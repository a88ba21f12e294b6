const POWERS_OF_TEN: [f64; 16] =
    [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];

/// Reads digits from the front of `text` onto the end of `value`. The caller checks that they fit.
#[inline]
pub(crate) fn take_digits(mut text: &[u8], mut value: u64) -> (u64, &[u8]) {
    while let [digit @ b'0'..=b'9', rest @ ..] = text {
        value = value.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
        text = rest;
    }
    (value, text)
}

/// A finite number, with a decimal point or a decimal comma.
#[inline]
pub(crate) fn parse(text: &[u8]) -> Option<f64> {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    let (whole, after_whole) = take_digits(unsigned, 0);
    let (digits, decimals) = match after_whole {
        [] => (whole, 0),
        [b'.' | b',', fraction @ ..] => match take_digits(fraction, whole) {
            (digits, []) => (digits, fraction.len()),
            _ => return parse_unusual(text),
        },
        _ => return parse_unusual(text),
    };
    // Up to 15 digits and their power of ten are exact as floats, so their quotient is rounded correctly.
    if !(1..=15).contains(&(unsigned.len() - after_whole.len() + decimals)) {
        return parse_unusual(text);
    }
    let value = digits as i64 as f64 / POWERS_OF_TEN[decimals];
    Some(if unsigned.len() < text.len() { -value } else { value })
}

#[inline(never)]
fn parse_unusual(text: &[u8]) -> Option<f64> {
    let text = str::from_utf8(text).ok()?.trim();
    let number = text.parse().or_else(|_| text.replace(',', ".").replace('\u{2212}', "-").parse());
    number.ok().filter(|number: &f64| number.is_finite())
}

/// Whether a cell is one of the ways in which exports write that there is no value.
pub(crate) fn is_missing(text: &[u8]) -> bool {
    ["", "-", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"]
        .iter()
        .any(|word| text.eq_ignore_ascii_case(word.as_bytes()))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    proptest! {
        #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn agrees_with_the_standard_parser(text in "[-+]?[0-9]{0,12}[.,]?[0-9]{0,14}(e-?[0-9]{1,3})?[.x]?") {
            let expected = text.replace(',', ".").parse().ok().filter(|number: &f64| number.is_finite());
            prop_assert_eq!(super::parse(text.as_bytes()), expected);
        }
    }
}
