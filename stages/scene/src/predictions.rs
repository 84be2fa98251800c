//! A folder of predictions: `SCENE/START/rgb.npy`, and perhaps `depth.npy`.

use crate::collection::{Place, TARGETS, files};
use anyhow::{Context, Result, bail, ensure};
use glam::Vec3;
use std::path::Path;

const RGB: &str = "rgb.npy";
const DEPTH: &str = "depth.npy";
/// In metres. It is far beyond any scene, and its square is still a number.
const FARTHEST: f32 = 1e9;

/// Both targets of a window, by view and then row by row.
pub struct Prediction {
    pub rgb: Vec<Vec3>,
    /// Along the ray.
    pub depth: Option<Vec<f32>>,
}

impl Prediction {
    pub fn write(&self, root: &Path, place: &Place, [height, width]: [usize; 2]) -> Result<()> {
        let folder = place.make_folder(root)?;
        let channels = self.rgb.iter().flat_map(Vec3::to_array);
        files::write_array(&folder.join(RGB), &[TARGETS, height, width, 3], channels)?;
        let Some(depth) = &self.depth else { return Ok(()) };
        files::write_array(&folder.join(DEPTH), &[TARGETS, height, width], depth.iter().copied())
    }

    pub fn read(root: &Path, place: &Place, [height, width]: [usize; 2]) -> Result<Self> {
        let folder = place.folder(root)?;
        let read = || {
            let fix = "colours go from 0 to 1, so divide by 255 or clip them";
            let rgb = array(&folder.join(RGB), &[TARGETS, height, width, 3], 1.0, fix)?;
            let fix = "depth is the distance along the ray, in metres";
            let depth = folder.join(DEPTH);
            let depth = depth.exists().then(|| array(&depth, &[TARGETS, height, width], FARTHEST, fix));
            let rgb = rgb.as_chunks().0.iter().copied().map(Vec3::from).collect();
            anyhow::Ok(Self { rgb, depth: depth.transpose()? })
        };
        read().with_context(|| format!("in the prediction {}/{}", place.scene, place.start))
    }

    /// Every window must be there, and depth in all or in none: a mean that skips the hard windows flatters.
    pub fn check_complete(root: &Path, places: &[Place]) -> Result<()> {
        ensure!(root.is_dir(), "`predictions` must be a folder of SCENE/START/{RGB}");
        let lacking = |file: &str| -> Result<Vec<&Place>> {
            let mut lacking = Vec::new();
            for place in places {
                lacking.extend((!place.folder(root)?.join(file).exists()).then_some(place));
            }
            Ok(lacking)
        };
        let (no_colour, no_depth, all) = (lacking(RGB)?, lacking(DEPTH)?, places.len());
        if let Some(Place { scene, start }) = no_colour.first() {
            let count = no_colour.len();
            bail!(
                "{scene}/{start}/{RGB} is missing: {count} of {all} windows have no prediction; predict each one"
            );
        }
        if let (Some(Place { scene, start }), true) = (no_depth.first(), no_depth.len() < all) {
            bail!(
                "{scene}/{start}/{DEPTH} is missing, but other windows have one; write it for all or for none"
            );
        }
        Ok(())
    }
}

/// An array of this shape, with values from 0 to `most`.
fn array(path: &Path, shape: &[usize], most: f32, fix: &str) -> Result<Vec<f32>> {
    let (name, (found, values)) = (files::name(path), files::array(path)?);
    ensure!(found == shape, "{name} has the shape {found:?}, but this window's targets have {shape:?}");
    if let Some(value) = values.iter().find(|value| !value.is_finite()) {
        bail!("{name} holds {value}; every value must be finite");
    }
    if let Some(value) = values.iter().find(|value| !(0.0..=most).contains(*value)) {
        bail!("{name} holds {value}, which is out of range; {fix}");
    }
    Ok(values)
}
