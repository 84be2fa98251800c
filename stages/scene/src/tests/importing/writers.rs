//! Writes generated frames in each format, sharing no code with the importer.

use super::*;

pub fn put(path: PathBuf, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

pub fn put_colour(path: PathBuf, frame: &Frame) {
    put(path.clone(), "");
    image::save_buffer(path, frame.rgb.as_flattened(), 64, 48, image::ColorType::Rgb8).unwrap();
}

pub fn put_planar(path: PathBuf, frame: &Frame, per_metre: f64) {
    let [fx, fy, cx, cy] = lens(frame);
    let planar = |x: u32, y: u32| {
        let slant = (1.0 + ((f64::from(x) - cx) / fx).powi(2) + ((f64::from(y) - cy) / fy).powi(2)).sqrt();
        image::Luma([(f64::from(frame.depth[(y * 64 + x) as usize]) / slant * per_metre).round() as u16])
    };
    put(path.clone(), "");
    image::ImageBuffer::from_fn(64, 48, planar).save(path).unwrap();
}

pub fn lens(frame: &Frame) -> [f64; 4] {
    let k = frame.intrinsics;
    [k.x_axis.x, k.y_axis.y, k.z_axis.x, k.z_axis.y]
}

/// The pose's rows, with the camera's y and z axes times `sign`.
pub fn rows(frame: &Frame, sign: f64) -> [[f64; 4]; 4] {
    frame.pose.transpose().to_cols_array_2d().map(|[x, y, z, w]| [x, sign * y, sign * z, w])
}

pub fn words(numbers: &[f64]) -> String {
    numbers.iter().map(|number| format!("{number} ")).collect()
}

pub fn write_seven(folder: &Path, frames: &[Frame], sign: f64) {
    put(folder.join("camera-intrinsics.txt"), words(&frames[0].intrinsics.transpose().to_cols_array()));
    for (index, frame) in frames.iter().enumerate() {
        put_colour(folder.join(format!("frame-{index:06}.color.png")), frame);
        put_planar(folder.join(format!("frame-{index:06}.depth.png")), frame, 1000.0);
        put(
            folder.join(format!("frame-{index:06}.pose.txt")),
            rows(frame, sign).map(|row| words(&row)).join("\r\n"),
        );
    }
}

pub fn write_tum(folder: &Path, frames: &[Frame]) {
    let mut lists = [const { String::new() }; 3];
    for (index, frame) in frames.iter().enumerate() {
        let time = 1305031453.0 + index as f64 / 10.0;
        let pose = [&frame.pose.w_axis.to_array()[..3], &DQuat::from_mat4(&frame.pose).to_array()].concat();
        lists[0] += &format!("{time:.6} rgb/{index}.png\n");
        lists[1] += &format!("{:.6} depth/{index}.png\n", time + 0.015);
        lists[2] += &format!("{:.4} 9 9 9 0 0 0 1\n{:.4} {}\n", time - 0.019, time + 0.004, words(&pose));
        put_colour(folder.join(format!("rgb/{index}.png")), frame);
        put_planar(folder.join(format!("depth/{index}.png")), frame, 5000.0);
    }
    ["rgb", "depth", "groundtruth"].iter().zip(lists).for_each(|(name, list)| {
        put(folder.join(format!("{name}.txt")), format!("\u{feff}# a list\n{list}"))
    });
}

pub fn write_transforms(folder: &Path, frames: &[Frame], blender: bool) {
    let [fx, fy, cx, cy] = lens(&frames[0]);
    let listed = frames.iter().enumerate().rev().map(|(index, frame)| {
        put_colour(folder.join(format!("images/r_{index}.png")), frame);
        put_planar(folder.join(format!("depth/{index}.png")), frame, 1000.0);
        match blender {
            true => {
                json!({ "file_path": format!("./images/r_{index}"), "transform_matrix": rows(frame, -1.0) })
            }
            false => json!({
                "file_path": format!("images/r_{index}.png"), "depth_file_path": format!("depth/{index}.png"),
                "transform_matrix": rows(frame, -1.0), "fl_x": fx, "fl_y": fy,
            }),
        }
    });
    let listed: Vec<Value> = listed.collect();
    match blender {
        true => put(
            folder.join("transforms_train.json"),
            json!({ "camera_angle_x": 2.0 * (32.0 / fx).atan(), "frames": listed }).to_string(),
        ),
        false => put(
            folder.join("transforms.json"),
            json!({ "w": 64, "h": 48, "cx": cx + 0.5, "cy": cy + 0.5, "frames": listed }).to_string(),
        ),
    }
}

/// Writes `scene` with its keyframes in reverse, and adds it to the two tables.
pub fn write_hypersim(folder: &Path, scene: &str, split: &str, frames: &[Frame]) {
    let hdf5 = |path: String, shape: &[u64], values: Vec<f64>| {
        let mut file = hdf5_pure::FileBuilder::new();
        file.create_dataset("dataset").with_f64_data(&values).with_shape(shape);
        put(folder.join(scene).join(path), file.finish().unwrap());
    };
    let (count, keyframes) =
        (frames.len() as u64, |kind: &str| format!("_detail/cam_00/camera_keyframe_{kind}.hdf5"));
    let poses = || frames.iter().rev().flat_map(|frame| rows(frame, -1.0).into_iter().take(3));
    hdf5(keyframes("frame_indices"), &[count], (0..count).rev().map(|index| index as f64).collect());
    hdf5(keyframes("positions"), &[count, 3], poses().map(|row| row[3] / 0.0254).collect());
    hdf5(keyframes("orientations"), &[count, 3, 3], poses().flat_map(|[x, y, z, _]| [x, y, z]).collect());
    put(
        folder.join(scene).join("_detail/metadata_scene.csv"),
        "parameter_name,parameter_value\nmeters_per_asset_unit,0.0254\n",
    );
    let add = |name: &str, header: String, row: String| {
        put(folder.join(name), fs::read_to_string(folder.join(name)).unwrap_or(header) + &row)
    };
    for (index, frame) in frames.iter().enumerate() {
        put_colour(
            folder.join(format!("{scene}/images/scene_cam_00_final_preview/frame.{index:04}.tonemap.jpg")),
            frame,
        );
        let depth = frame.depth.iter().map(|&depth| half::f16::from_f32(depth).to_f64()).collect();
        hdf5(
            format!("images/scene_cam_00_geometry_hdf5/frame.{index:04}.depth_meters.hdf5"),
            &[48, 64],
            depth,
        );
        let header =
            "scene_name,camera_name,frame_id,included_in_public_release,split_partition_name\n".to_owned();
        add("metadata_images_split_scene_v1.csv", header, format!("{scene},cam_00,{index},True,{split}\n"));
    }
    let ([fx, fy, ..], names) = (
        lens(&frames[0]),
        (0..9).map(|at| format!(",M_cam_from_uv_{}{}", at / 3, at % 3)).collect::<String>(),
    );
    let header = format!("scene_name,settings_output_img_height,settings_output_img_width{names}\n");
    add(
        "metadata_camera_parameters.csv",
        header,
        format!("{scene},48.0,64.0,{},0,0,0,{},0,0,0,-1\n", 32.0 / fx, 24.0 / fy),
    );
}
