//! Go templates with the sprig functions, and positions in their errors.
//!
//! ```
//! use drover_template::{Template, Value};
//!
//! let template = Template::parse("{{ range .Hosts }}{{ . | upper }} {{ end }}")?;
//! let data = Value::record([("Hosts", Value::list(["a".into(), "b".into()]))]);
//! assert_eq!(template.render(&data)?, "A B ");
//! # Ok::<(), drover_template::Error>(())
//! ```

mod error;
mod eval;
mod format;
mod functions;
pub mod limits;
mod options;
mod syntax;
mod value;

pub use error::Error;
pub use options::Options;
pub use value::{List, Map, Struct, Value, go_json};

/// A parsed template, which any number of threads can render.
#[derive(Debug)]
pub struct Template(syntax::Tree);

impl Template {
    /// Parses a template that may call Go's functions, sprig's and `toYaml`.
    pub fn parse(text: &str) -> Result<Self, Error> {
        Self::parse_with(text, &Options::sprig())
    }

    /// Parses a template with the given functions and delimiters.
    pub fn parse_with(text: &str, options: &Options) -> Result<Self, Error> {
        syntax::parse(text, options).map(Self)
    }

    /// The template's output for `data`, whose maps it can change in place.
    pub fn render(&self, data: &Value) -> Result<String, Error> {
        eval::render(&self.0, data)
    }
}
