//! `pipe plot`: its arguments, and the file that it writes.

use crate::output::Answer;
use crate::results::{Choice, tell_omissions};
use clap::Args;
use pipe_chart::{Axis, Scale, Size};
use pipe_engine::{Error, Project, Result, check_absent, write_new};
use serde_json::json;
use std::path::PathBuf;

const SIZE: Size = Size { width: 720.0, plot_height: 360.0 };

#[derive(Args)]
pub struct Plotting {
    /// A stage, or one task
    stage: String,
    /// A curve, as in curve.loss, or a number, as in metrics.acc
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true)]
    y: String,
    /// The value on the x axis [default: a curve's step, or a parameter that differs]
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true)]
    x: Option<String>,
    /// The .svg or .png to write; it must not exist
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Make the x axis logarithmic
    #[arg(long)]
    log_x: bool,
    /// Make the y axis logarithmic
    #[arg(long)]
    log_y: bool,
    #[command(flatten)]
    choice: Choice,
}

fn make_logarithmic(axis: &mut Axis, flag: &str) -> Result<()> {
    if !axis.categories.is_empty() {
        return Err(
            Error::usage(format!("{flag} needs numbers, and this axis has names")).hint("choose it with --x")
        );
    }
    axis.scale = Scale::Log;
    Ok(())
}

impl Plotting {
    pub fn answer(self, project: &Project) -> Result<Answer> {
        let is_png = match self.output.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("png") => true,
            Some("svg") => false,
            _ => {
                let error =
                    Error::usage(format!("cannot tell the format from the name {}", self.output.display()));
                return Err(error.hint("end it with .svg or .png"));
            }
        };
        check_absent(&self.output)?;
        let (mut chart, results) =
            project.plot(&self.choice.query(Some(self.stage)), self.x.as_deref(), &self.y)?;
        if self.log_x {
            make_logarithmic(&mut chart.x, "--log-x")?;
        }
        if self.log_y {
            make_logarithmic(&mut chart.y, "--log-y")?;
        }
        let picture = chart.lay_out(SIZE);
        let bytes =
            if is_png { picture.png().map_err(Error::failure)? } else { picture.svg_file().into_bytes() };
        write_new(&self.output, &bytes)?;
        tell_omissions(&results);
        let series =
            chart.series.iter().map(|series| json!({ "name": series.name, "points": series.points.len() }));
        let path = self.output.to_string_lossy();
        Ok(Answer::new(format!("wrote {path}\n"), json!({ "path": path, "series": Vec::from_iter(series) })))
    }
}
