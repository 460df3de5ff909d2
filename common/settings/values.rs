//! Values in `drover.toml` that have a syntax of their own.

use std::{fmt, time::Duration};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, Visitor, value::MapAccessDeserializer},
};

/// A length of time, written like "10s" or "1h 30m".
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span(pub Duration);

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Text;
        impl Visitor<'_> for Text {
            type Value = Span;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a time of at most a year, in quotes and with its unit, like \"10s\", \"15m\" or \"1h\"")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Span, E> {
                let span = humantime::parse_duration(text).ok().filter(|span| *span <= Duration::from_hours(366 * 24));
                span.map(Span).ok_or_else(|| E::invalid_value(de::Unexpected::Str(text), &self))
            }
        }
        deserializer.deserialize_str(Text)
    }
}

/// A shell command that must succeed, written alone or as `{ run = "…", paths = ["…"], report = "…" }`.
#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub run: String,
    pub paths: Vec<String>,
    pub report: Option<String>,
}

impl<'de> Deserialize<'de> for Check {
    // This is written by hand, because an untagged enum would hide which key is wrong.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Table {
            run: String,
            #[serde(default)]
            paths: Vec<String>,
            report: Option<String>,
        }

        struct TextOrTable;
        impl<'de> Visitor<'de> for TextOrTable {
            type Value = Check;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a command in quotes, or { run = \"…\", paths = [\"…\"] }")
            }

            fn visit_str<E: de::Error>(self, run: &str) -> Result<Check, E> {
                Ok(Check { run: run.into(), paths: Vec::new(), report: None })
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Check, A::Error> {
                let Table { run, paths, report } = Table::deserialize(MapAccessDeserializer::new(map))?;
                globs(&paths).map_err(de::Error::custom)?;
                globs(report.as_slice()).map_err(de::Error::custom)?;
                if report.as_ref().is_some_and(|report| report.is_empty() || report.split('/').any(|part| part == ".."))
                {
                    return Err(de::Error::custom("give `report` as a path or pattern within the repository"));
                }
                Ok(Check { run, paths, report })
            }
        }
        deserializer.deserialize_any(TextOrTable)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum PatternError {
    #[error(transparent)]
    Glob(#[from] globset::Error),
    #[error("`{0}` is negated, which no pattern can be; list the paths that are meant")]
    Negated(String),
}

/// Compiles path patterns as `.gitignore` reads them: one with no slash matches at any depth, and a folder
/// stands for all that it holds.
pub fn globs(patterns: &[String]) -> Result<GlobSet, PatternError> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        if pattern.starts_with('!') {
            return Err(PatternError::Negated(pattern.clone()));
        }
        let pattern = pattern.trim_end_matches('/');
        let anchored = match pattern.contains('/') {
            true => pattern.trim_start_matches("./").trim_start_matches('/').to_owned(),
            false => format!("**/{pattern}"),
        };
        for glob in [format!("{anchored}/**"), anchored] {
            set.add(GlobBuilder::new(&glob).literal_separator(true).build()?);
        }
    }
    Ok(set.build()?)
}
