//! What follows the hook's name in a webhook's path: `SECRET`, `for-KEY.SECRET`, `for-KEY`, or nothing.
//!
//! The API server takes only DNS names as the segments of a Service's path.

const GROUP_PREFIX: &str = "for-";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct PathEnd<'a> {
    /// The key of the plugins that the webhook is for.
    pub group: Option<&'a str>,
    pub secret: &'a str,
}

impl<'a> PathEnd<'a> {
    pub(crate) fn parse(text: &'a str) -> Self {
        let Some(rest) = text.strip_prefix(GROUP_PREFIX) else { return Self { group: None, secret: text } };
        let (key, secret) = rest.split_once('.').unwrap_or((rest, ""));
        Self { group: Some(key), secret }
    }

    pub(crate) fn after(self, hook: &str) -> String {
        match (self.group, self.secret) {
            (None, "") => format!("/{hook}"),
            (None, secret) => format!("/{hook}/{secret}"),
            (Some(key), "") => format!("/{hook}/{GROUP_PREFIX}{key}"),
            (Some(key), secret) => format!("/{hook}/{GROUP_PREFIX}{key}.{secret}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_stored_form_is_written_and_read() {
        for (group, secret, path) in [
            (None, "", "/validate"),
            (None, "1800000000-ab12", "/validate/1800000000-ab12"),
            (Some("cd34-0"), "", "/validate/for-cd34-0"),
            (Some("cd34-0"), "1800000000-ab12", "/validate/for-cd34-0.1800000000-ab12"),
        ] {
            assert_eq!(PathEnd { group, secret }.after("validate"), path);
            assert_eq!(PathEnd::parse(path.split('/').nth(2).unwrap_or_default()), PathEnd { group, secret });
        }
    }
}
