//! `--run`, which chooses cases as gator's flag does.

use std::str::FromStr;

use regex::Regex;

#[derive(Clone, Debug, Default)]
pub enum Filter {
    #[default]
    All,
    /// `REGEX`, for the name of the test or of the case.
    Either(Regex),
    /// `TEST//CASE`.
    Both(Regex, Regex),
}

#[derive(Debug, thiserror::Error)]
pub enum FilterError {
    #[error("it may have `//` only once")]
    Separators,
    #[error(transparent)]
    Regex(#[from] regex::Error),
}

impl FromStr for Filter {
    type Err = FilterError;

    fn from_str(text: &str) -> Result<Self, FilterError> {
        match text.split("//").collect::<Vec<_>>()[..] {
            [either] => Ok(Self::Either(either.parse()?)),
            [test, case] => Ok(Self::Both(test.parse()?, case.parse()?)),
            _ => Err(FilterError::Separators),
        }
    }
}

impl Filter {
    pub fn chooses(&self, test: &str, case: &str) -> bool {
        match self {
            Self::All => true,
            Self::Either(pattern) => pattern.is_match(test) || pattern.is_match(case),
            Self::Both(of_test, of_case) => of_test.is_match(test) && of_case.is_match(case),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_for_either_name_unless_two_slashes_say_which() {
        for (text, is_chosen) in
            [("lab", true), ("miss", true), ("^lab.*s$//", true), ("//miss", true), ("miss//", false), ("x", false)]
        {
            assert_eq!(text.parse::<Filter>().unwrap().chooses("labels", "missing"), is_chosen, "{text}");
        }
        assert!("a//b//c".parse::<Filter>().is_err() && "(".parse::<Filter>().is_err());
    }
}
