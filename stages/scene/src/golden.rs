//! How far the renderer and the model are from the PyTorch reference's golden values.
//!
//! `data` is a folder that holds `reference/golden` and `data/scenes`.

use crate::collection::{Collection, Place, Window, files};
use anyhow::Result;
use glam::Vec3;
use indexmap::IndexMap;
use pipe_builtin::Backend;
use pipe_model::{Config, Fields, Pixel, Precision, Ray, Weights};
use safetensors::SafeTensors;
use std::path::Path;

pub(crate) fn office(data: &Path, start: usize) -> Result<Window> {
    Collection::open(&data.join("data/scenes/train/office_table"))?
        .window(&Place { scene: "office_table".into(), start })
}

struct Golden(Vec<u8>);

impl Golden {
    fn read(data: &Path, name: &str) -> Result<Self> {
        files::bytes(&data.join(format!("reference/golden/{name}.safetensors"))).map(Self)
    }

    fn get(&self, name: &str) -> Result<Vec<f32>> {
        Ok(bytemuck::pod_collect_to_vec(SafeTensors::deserialize(&self.0)?.tensor(name)?.data()))
    }

    fn vectors(&self, name: &str) -> Result<Vec<Vec3>> {
        Ok(self.get(name)?.chunks(3).map(Vec3::from_slice).collect())
    }

    /// The relative L2 error of each array.
    fn errors(&self, found: Vec<(String, Vec<f32>)>) -> Result<IndexMap<String, f64>> {
        let error = |(name, found): (String, Vec<f32>)| {
            let expected = self.get(&name)?;
            anyhow::ensure!(found.len() == expected.len(), "`{name}` has another length");
            let squares =
                |(a, b): (&f32, &f32)| glam::DVec2::new(f64::from(a - b).powi(2), f64::from(*b).powi(2));
            let sums: glam::DVec2 = found.iter().zip(&expected).map(squares).sum();
            Ok((name, if sums.x == 0.0 { 0.0 } else { (sums.x / sums.y).sqrt() }))
        };
        found.into_iter().map(error).collect()
    }
}

pub(crate) fn golden_renderer(backend: Backend, data: &Path) -> Result<IndexMap<String, f64>> {
    let golden = Golden::read(data, "renderer")?;
    let bounds = golden.vectors("bounds")?;
    let config = Config {
        bounds: [0, 1].map(|corner| bounds[corner].as_dvec3().to_array()),
        grid: [7, 5, 6],
        ..Config::SMALL
    };
    let rays: Vec<Ray> = golden
        .vectors("origin")?
        .into_iter()
        .zip(golden.vectors("direction")?)
        .map(|(o, d)| config.ray(o, d))
        .collect();
    let fields = Fields {
        density_logit: golden.get("density_logit")?,
        colour: golden.get("colour")?,
        native_colour: Vec::new(),
    };
    let ([rgb, normal], [depth, visibility]) = (
        [golden.vectors("cotangent.rgb")?, golden.vectors("cotangent.normal")?],
        [golden.get("cotangent.depth")?, golden.get("cotangent.visibility")?],
    );
    let cotangent: Vec<Pixel> = (0..rays.len())
        .map(|at| Pixel { rgb: rgb[at], depth: depth[at], normal: normal[at], visibility: visibility[at] })
        .collect();

    let session = pipe_model::open(backend, &Weights::new(config.clone(), 0), None, Precision::F32)?;
    let image = session.render(&fields.density_logit, &fields.colour, config.colour_grid(), &rays, 37)?;
    let [density, colour] = session.render_gradients(&fields, &rays, 37, &cotangent)?;
    let found = [
        ("out.rgb", image.iter().flat_map(|pixel| pixel.rgb.to_array()).collect()),
        ("out.normal", image.iter().flat_map(|pixel| pixel.normal.to_array()).collect()),
        ("out.depth", image.iter().map(|pixel| pixel.depth).collect()),
        ("out.visibility", image.iter().map(|pixel| pixel.visibility).collect()),
        ("grad.density_logit", density),
        ("grad.colour", colour),
    ];
    golden.errors(found.map(|(name, values)| (name.to_owned(), values)).into())
}

pub(crate) fn golden_model(backend: Backend, data: &Path) -> Result<IndexMap<String, f64>> {
    let (golden, window, config) = (Golden::read(data, "model")?, office(data, 0)?, Config::SMALL);
    let (weights, evidence) =
        (Weights::from_tensors(&golden.0, "weight.", config.clone())?, window.evidence(&config));
    let mut session = pipe_model::open(backend, &weights, None, Precision::F32)?;
    let fields = session.predict(&evidence)?;
    session.accumulate(&evidence, &window.targets(&config), 64);
    let mut found = vec![
        ("loss".to_owned(), session.losses()?),
        ("state.confidence".to_owned(), evidence.confidence().to_vec()),
        ("state.density_logit".to_owned(), fields.density_logit),
        ("state.colour".to_owned(), fields.colour),
    ];
    let gradient = Weights { values: session.gradient()?, ..weights };
    found.extend(gradient.tensors().map(|(name, _, values)| (format!("grad.{name}"), values.to_vec())));
    golden.errors(found)
}
