//! The `tpe` sampler for `benches/search.py`: `draw SEED PARALLEL KIND:LOW:HIGH…`.
//!
//! For each trial it prints the draw's milliseconds and its values, and then reads its loss.

use pipe_sampler::{Design, Dimension, Drawn, Method, Sampler};
use std::error::Error;
use std::time::Instant;

fn dimension(text: &str) -> Result<Dimension, Box<dyn Error>> {
    Ok(match text.split(':').collect::<Vec<_>>()[..] {
        ["range", low, high] => Dimension::Range { low: low.parse()?, high: high.parse()? },
        ["int", low, high] => Dimension::Int { low: low.parse()?, high: high.parse()? },
        ["choice", "0", high] => Dimension::Choice(high.parse::<usize>()? + 1),
        _ => return Err(format!("`{text}` is no dimension").into()),
    })
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, seed, parallel, space @ ..] = &arguments[..] else {
        return Err("usage: draw SEED PARALLEL KIND:LOW:HIGH…".into());
    };
    let space = space.iter().map(|text| dimension(text)).collect::<Result<_, _>>()?;
    let design = Design { method: Method::Tpe, space, seed: seed.parse()?, parallel: parallel.parse()? };
    let (mut sampler, mut losses, mut lines) = (Sampler::new(design), Vec::new(), std::io::stdin().lines());
    loop {
        let began = Instant::now();
        let drawn = sampler.draw(&losses);
        let milliseconds = began.elapsed().as_secs_f64() * 1e3;
        let values = drawn.iter().map(|value| match value {
            Drawn::Float(x) => x.to_string(),
            Drawn::Int(n) => n.to_string(),
            Drawn::Choice(index) => index.to_string(),
        });
        println!("{milliseconds} {}", values.collect::<Vec<_>>().join(" "));
        let Some(line) = lines.next() else { return Ok(()) };
        losses.push(Some(line?.parse()?));
    }
}
