//! Which windows a position is in. A position is a time, or a row's number.
//!
//! Window `n` ends at `n × slide`. The positions that are in the same windows make a pane, so there are at
//! most two panes to a slide, whatever the size.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy)]
pub(crate) struct Grid {
    pub size: i64,
    pub slide: i64,
}

/// The windows of a pane, and its positions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Span {
    pub first: i64,
    pub last: i64,
    pub from: i64,
    pub until: i64,
}

impl Span {
    /// It lies between two windows, as the slide is longer than the size.
    pub fn is_empty(&self) -> bool {
        self.last < self.first
    }

    #[inline]
    pub fn covers(&self, position: i64) -> bool {
        (self.from..self.until).contains(&position)
    }
}

impl Grid {
    #[inline]
    pub fn end(&self, window: i64) -> i64 {
        window.saturating_mul(self.slide)
    }

    #[inline]
    pub fn windows(&self, position: i64) -> Span {
        let (first, last) =
            (position.div_euclid(self.slide) + 1, position.saturating_add(self.size).div_euclid(self.slide));
        let start = |window| self.end(window).saturating_sub(self.size);
        Span {
            first,
            last,
            from: self.end(first - 1).max(start(last)),
            until: self.end(first).min(start(last + 1)),
        }
    }
}
