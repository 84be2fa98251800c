//! One scene's folder: its manifest, and the frames that it lists.

use super::files;
use anyhow::{Context, Result, ensure};
use glam::{DMat3, DMat4, DVec3};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::path::{Path, PathBuf};

pub const MANIFEST: &str = "manifest.json";
/// The least and the most pixels along a side of an image.
pub const SIDES: std::ops::RangeInclusive<usize> = 8..=8192;
const CONVENTION: &str = "opencv_c2w";

#[derive(Deserialize, Serialize)]
pub struct Manifest {
    schema_version: u32,
    pub scene_id: String,
    coordinate_convention: String,
    pub image_size: [usize; 2],
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub generated: bool,
    pub frames: Vec<Listed>,
}

/// A frame as its manifest lists it. Matrices go row by row; `None` is a number that is not finite.
#[derive(Deserialize, Serialize)]
pub struct Listed {
    #[serde(default)]
    frame_id: Value,
    rgb: String,
    depth: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    normal: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    visibility: Option<String>,
    intrinsics: [[Option<f64>; 3]; 3],
    c2w: [[Option<f64>; 4]; 4],
}

/// Pixels go row by row.
#[derive(Clone)]
pub struct Frame {
    pub size: [usize; 2],
    pub intrinsics: DMat3,
    /// From the camera's axes to the world's.
    pub pose: DMat4,
    pub rgb: Vec<[u8; 3]>,
    /// Along the ray; 0 where unknown.
    pub depth: Vec<f32>,
    pub normal: Option<Vec<[f32; 3]>>,
    /// False where the ray is known to hit nothing.
    pub hits: Option<Vec<bool>>,
}

pub struct Scene {
    pub folder: PathBuf,
    pub manifest: Manifest,
}

/// A pixel's number as its homogeneous coordinates.
pub fn pixel(index: usize, width: usize) -> DVec3 {
    DVec3::new((index % width) as f64, (index / width) as f64, 1.0)
}

impl Scene {
    pub fn open(folder: &Path) -> Result<Self> {
        let read = || {
            let manifest: Manifest = files::json(&folder.join(MANIFEST))?;
            let Manifest { schema_version, coordinate_convention: axes, image_size, .. } = &manifest;
            ensure!(*schema_version == 1, "its `schema_version` is {schema_version}; this `pipe` reads 1");
            ensure!(
                axes == CONVENTION,
                "its `coordinate_convention` is `{axes}`; convert its poses to `{CONVENTION}`"
            );
            ensure!(
                image_size.iter().all(|side| SIDES.contains(side)),
                "each side of its `image_size` must be in {SIDES:?}"
            );
            Ok(manifest)
        };
        let manifest = read().with_context(|| format!("in the scene at {}", folder.display()))?;
        let scene = Self { folder: folder.to_owned(), manifest };
        for (index, listed) in scene.manifest.frames.iter().enumerate() {
            listed.camera().with_context(|| scene.place(index))?;
        }
        Ok(scene)
    }

    /// Starts a scene with no frames.
    pub fn create(folder: PathBuf, scene_id: String, image_size: [usize; 2]) -> Result<Self> {
        std::fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        let (coordinate_convention, frames) = (CONVENTION.to_owned(), Vec::new());
        let manifest = Manifest {
            schema_version: 1,
            scene_id,
            coordinate_convention,
            image_size,
            generated: false,
            frames,
        };
        Ok(Self { folder, manifest })
    }

    fn place(&self, index: usize) -> String {
        let id = match &self.manifest.frames[index].frame_id {
            Value::Null => String::new(),
            id if *id == index => String::new(),
            id => format!(" (`frame_id` {id})"),
        };
        format!("in scene `{}`, frame {index}{id}", self.manifest.scene_id)
    }

    pub fn frame(&self, index: usize) -> Result<Frame> {
        let (listed, size @ [height, width]) = (&self.manifest.frames[index], self.manifest.image_size);
        let array = |file: &String, shape: &[usize]| {
            let (found, values) = files::array(&files::inside(&self.folder, file)?)?;
            ensure!(found == shape, "{file} has the shape {found:?}, but `image_size` calls for {shape:?}");
            Ok(values)
        };
        let read = || {
            let image = files::image(&files::inside(&self.folder, &listed.rgb)?)?.into_rgb8();
            let found = [image.height() as usize, image.width() as usize];
            ensure!(found == size, "{} has the size {found:?}, but `image_size` is {size:?}", listed.rgb);
            let (intrinsics, pose) = listed.camera()?;
            let normal = listed.normal.as_ref().map(|file| array(file, &[height, width, 3])).transpose()?;
            let hits = listed.visibility.as_ref().map(|file| array(file, &size)).transpose()?;
            let known = |depth: f32| if depth.is_finite() && depth > 0.0 { depth } else { 0.0 };
            Ok(Frame {
                size,
                intrinsics,
                pose,
                rgb: image.as_chunks().0.to_vec(),
                depth: array(&listed.depth, &size)?.into_iter().map(known).collect(),
                normal: normal.map(|values| values.as_chunks().0.to_vec()),
                hits: hits.map(|values| values.into_iter().map(|hit| hit != 0.0).collect()),
            })
        };
        read().with_context(|| self.place(index))
    }

    /// Writes a frame's files as the `index`th of this scene, and gives what to list for it.
    pub fn write_frame(&self, index: usize, frame_id: u64, frame: &Frame) -> Result<Listed> {
        let (named, size @ [height, width]) = (|kind: &str| format!("{index:04}.{kind}"), frame.size);
        let (rgb, depth) = (named("png"), named("depth.npy"));
        files::write_png(&self.folder.join(&rgb), size, &frame.rgb)?;
        files::write_array(&self.folder.join(&depth), &size, frame.depth.iter().copied())?;
        if let Some(normal) = &frame.normal {
            files::write_array(
                &self.folder.join(named("normal.npy")),
                &[height, width, 3],
                normal.iter().flatten().copied(),
            )?;
        }
        if let Some(hits) = &frame.hits {
            files::write_array(
                &self.folder.join(named("visibility.npy")),
                &size,
                hits.iter().map(|&hit| u8::from(hit)),
            )?;
        }
        Ok(Listed {
            frame_id: frame_id.into(),
            rgb,
            depth,
            normal: frame.normal.as_ref().map(|_| named("normal.npy")),
            visibility: frame.hits.as_ref().map(|_| named("visibility.npy")),
            intrinsics: frame.intrinsics.transpose().to_cols_array_2d().map(|row| row.map(Some)),
            c2w: frame.pose.transpose().to_cols_array_2d().map(|row| row.map(Some)),
        })
    }

    pub fn write_manifest(&self) -> Result<()> {
        files::write(&self.folder.join(MANIFEST), serde_json::to_string(&self.manifest)? + "\n")
    }
}

impl Listed {
    fn camera(&self) -> Result<(DMat3, DMat4)> {
        let number = |value: Option<f64>| value.unwrap_or(f64::NAN);
        let intrinsics = DMat3::from_cols_array_2d(&self.intrinsics.map(|row| row.map(number))).transpose();
        let pose = DMat4::from_cols_array_2d(&self.c2w.map(|row| row.map(number))).transpose();
        ensure!(pose.as_mat4().is_finite(), "its pose `c2w` is not finite; fix it, or remove the frame");
        let rigid =
            (pose.determinant().abs() - 1.0).abs() < 0.05 && pose.row(3).abs_diff_eq(glam::DVec4::W, 1e-3);
        ensure!(rigid, "its pose `c2w` is not a rotation and a shift, with the last row 0, 0, 0, 1");
        ensure!(
            intrinsics.as_mat3().inverse().is_finite(),
            "its `intrinsics` are not finite, or have no inverse"
        );
        Ok((intrinsics, pose))
    }
}
