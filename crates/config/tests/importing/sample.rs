//! A foreign file in a directory of its own.

use std::env::VarError;
use std::fs;
use std::path::PathBuf;

use stillwell_config::{Config, ConfigFiles, Conversion, Diagnostics, Flags, Surroundings};
use tempfile::TempDir;

/// In every file, `DIR` stands for the directory.
pub(crate) struct Sample {
    directory: TempDir,
    variables: Vec<(String, String)>,
}

impl Sample {
    pub(crate) fn new(content: impl AsRef<[u8]>) -> Self {
        let sample = Self { directory: tempfile::tempdir().unwrap(), variables: Vec::new() };
        sample.file("sample", content)
    }

    pub(crate) fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        let directory = self.directory.path().to_str().unwrap().as_bytes();
        let content =
            regex::bytes::Regex::new(r"\bDIR\b").unwrap().replace_all(content.as_ref(), directory);
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub(crate) fn variable(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.to_owned(), value.to_owned()));
        self
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Also expects that its conversion loads as the same model.
    #[track_caller]
    pub(crate) fn load(&self) -> Config {
        let config = self.try_load().unwrap_or_else(|problems| panic!("{problems}"));
        let toml = self.convert();
        let converted = self.parse("converted.toml", toml.as_bytes());
        assert_eq!(config, converted.unwrap_or_else(|it| panic!("{it}\n{toml}")), "\n{toml}");
        config
    }

    pub(crate) fn try_load(&self) -> Result<Config, Diagnostics> {
        self.parse("sample", &fs::read(self.path("sample")).unwrap())
    }

    #[track_caller]
    pub(crate) fn convert(&self) -> String {
        Conversion::of(&[self.path("sample")]).unwrap_or_else(|problems| panic!("{problems}")).toml
    }

    /// Each as `LINE: message`.
    pub(crate) fn notices(&self) -> Vec<String> {
        let files = ConfigFiles::read(&[self.path("sample")], &Flags::default()).unwrap();
        files.notices().map(|it| format!("{}: {}", it.line.unwrap_or(0), it.message)).collect()
    }

    /// Expects exactly these problems, each by its line and a part of its message or its help.
    #[track_caller]
    pub(crate) fn expect_problems(&self, expected: &[(usize, &str)]) {
        let problems = self.try_load().map(|it| it.to_toml()).expect_err("it has no problem");
        assert_eq!(problems.as_slice().len(), expected.len(), "\n{problems}");
        for (problem, &(line, text)) in problems.as_slice().iter().zip(expected) {
            let said = format!("{} {}", problem.message, problem.help.as_deref().unwrap_or(""));
            let is_as_expected = problem.line == Some(line) && said.contains(text);
            assert!(is_as_expected, "expected {text:?} on line {line} in\n{problems}");
        }
    }

    fn parse(&self, name: &str, content: &[u8]) -> Result<Config, Diagnostics> {
        let variable = |name: &str| {
            let found = self.variables.iter().find(|(known, _)| known == name);
            found.map(|(_, value)| value.clone()).ok_or(VarError::NotPresent)
        };
        Config::parse(content, Surroundings { file: &self.path(name), variable: &variable })
    }
}
