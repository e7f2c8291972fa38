//! A number of machines, or a share of them.

/// A bound, as users write it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Amount {
    Count(usize),
    Percent(usize),
}

impl Amount {
    /// Reads `3`, or a share from `0%` to `100%`.
    pub fn parse(text: &str) -> Option<Self> {
        let number = |digits: &str| {
            let number = digits.parse::<u32>().ok().filter(|_| !digits.starts_with('+'))?;
            usize::try_from(number).ok()
        };
        match text.strip_suffix('%') {
            Some(digits) => number(digits).filter(|share| *share <= 100).map(Self::Percent),
            None => number(text).map(Self::Count),
        }
    }

    pub fn rounded_down(self, total: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Percent(share) => total.saturating_mul(share) / 100,
        }
    }

    pub fn rounded_up(self, total: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Percent(share) => total.saturating_mul(share).div_ceil(100),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_and_shares_are_read_and_nothing_else_is() {
        let of_five = |text| Amount::parse(text).map(|amount| (amount.rounded_down(5), amount.rounded_up(5)));
        assert_eq!(["7", "0%", "50%", "100%"].map(of_five), [(7, 7), (0, 0), (2, 3), (5, 5)].map(Some));
        assert_eq!(["", "%", "-1", "+1", "1.5", "101%", "5 %", "99999999999"].map(of_five), [None; 8]);
    }
}
