//! Capability files: one schema, in JSON or TOML.

use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use super::{Capability, Place, document, schema};

/// Why a capability file cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FileError {
    /// Its name does not tell its syntax.
    #[error("the name of a capability file ends in .json or .toml")]
    Extension,
    /// It cannot be read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It is not JSON.
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    /// It is not TOML.
    #[error(transparent)]
    Toml(#[from] toml::de::Error),
    /// It does not follow the schema.
    #[error("{place}: {problem}")]
    Mistake {
        /// The line and key.
        place: Place,
        /// What is wrong there.
        problem: String,
    },
}

impl Capability {
    /// Reads a capability file, whose extension tells its syntax.
    pub fn read(path: &Path) -> Result<Self, FileError> {
        let text = || fs::read(path).map(|bytes| encoding_rs::UTF_8.decode(&bytes).0.into_owned());
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("json") => Self::from_json(&text()?),
            Some("toml") => Self::from_toml(&text()?),
            _ => Err(FileError::Extension),
        }
    }

    /// Reads the text of a JSON file, such as `{"name": "npu", "ops": ["Conv", "Relu"]}`.
    pub fn from_json(text: &str) -> Result<Self, FileError> {
        Ok(Self(Arc::new(schema::read(&document::json(text)?)?)))
    }

    /// Reads the text of a TOML file.
    pub fn from_toml(text: &str) -> Result<Self, FileError> {
        Ok(Self(Arc::new(schema::read(&document::toml(text)?)?)))
    }
}
