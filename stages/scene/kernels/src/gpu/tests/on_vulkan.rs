//! Each operation against its plain version on the CPU, under a random cotangent.
//!
//! Every number that goes in is exact in bf16, so a result that is kept in f32 has one tolerance in both formats.

use crate::gpu::conv::{self, Filters, Layer, Table, Window};
use crate::gpu::render::Scene;
use crate::gpu::{Buffer, Card, Format, Shape, Volume, WgpuRuntime, find_vulkan, lift, norm, resize};
use crate::testing::{assert_close, random};
use crate::{Convolution, Tracked};
use burn::tensor::{Tensor, TensorData, bf16};
use burn_flex::Flex;

/// Of a result in f32, and of one that was rounded to bf16 once or twice.
const EXACT: f64 = 1e-4;
const ROUNDED: f64 = 4e-3;

const FORMATS: [(Format, f64); 2] = [(Format::F32, EXACT), (Format::Bf16, ROUNDED)];

fn card() -> Card {
    find_vulkan().unwrap();
    Card::open::<WgpuRuntime>()
}

fn values<const D: usize>(tensor: Tensor<Flex, D>) -> Vec<f32> {
    tensor.into_data().to_vec().unwrap()
}

/// Within `reach` of `middle`.
fn numbers(length: usize, seed: u64, middle: f32, reach: f32) -> Vec<f32> {
    values(random([length], seed) * reach + middle).into_iter().map(|x| bf16::from_f32(x).to_f32()).collect()
}

/// The cotangent, and the output of `operation` followed by each input's gradient.
fn plain<const D: usize>(
    inputs: &[&[f32]],
    operation: impl Fn(&[Tracked<Flex, 1>]) -> Tracked<Flex, D>,
) -> (Vec<f32>, Vec<Vec<f32>>) {
    let flat = |values: &[f32]| -> Tracked<Flex, 1> {
        Tensor::from_data(TensorData::new(values.to_vec(), [values.len()]), &Default::default())
    };
    let inputs: Vec<_> = inputs.iter().map(|input| flat(input).require_grad()).collect();
    let output = operation(&inputs).reshape([-1]);
    let cotangent = numbers(output.dims()[0], 0, 0.0, 1.0);
    let grads = (output.clone() * flat(&cotangent)).sum().backward();
    let each = inputs.iter().map(|input| values(input.grad(&grads).unwrap()));
    (cotangent, [values(output.inner())].into_iter().chain(each).collect())
}

/// As the plain operations have it.
fn dims(shape: Shape) -> [usize; 5] {
    [shape.items, shape.channels, shape.size[0] / shape.items, shape.size[1], shape.size[2]]
}

fn length(shape: Shape) -> usize {
    shape.voxels() * shape.channels
}

/// Where each number of `[item, channel, z, y, x]` lies in a volume.
fn places(shape: Shape) -> impl Iterator<Item = usize> {
    let [_, channels, d, h, w] = dims(shape);
    (0..length(shape)).map(move |index| {
        let (plane, channel) =
            (index / (channels * d * h * w) * d + index / (h * w) % d, index / (d * h * w) % channels);
        ((plane * (h + 1) + index / w % h) * (w + 1) + index % w) * shape.width + channel
    })
}

fn upload(card: &Card, shape: Shape, values: &[f32]) -> Volume {
    let mut all = vec![0.0; shape.rows() * shape.width];
    places(shape).zip(values).for_each(|(place, value)| all[place] = *value);
    let buffer = match shape.format {
        Format::F32 => card.upload(&all),
        Format::Bf16 => card.upload(&all.iter().map(|&x| bf16::from_f32(x).to_bits()).collect::<Vec<_>>()),
    };
    Volume { shape, buffer }
}

fn floats(card: &Card, buffer: &Buffer) -> Vec<f32> {
    card.download([buffer]).unwrap()
}

/// It also checks that the padding is zeros.
fn download(card: &Card, volume: &Volume) -> Vec<f32> {
    let mut all = floats(card, &volume.buffer);
    if volume.shape.format == Format::Bf16 {
        all = bytemuck::cast_slice(&all).iter().map(|&bits| bf16::from_bits(bits).to_f32()).collect();
    }
    let found = places(volume.shape).map(|place| std::mem::take(&mut all[place])).collect();
    assert!(all.iter().all(|&value| value == 0.0), "the padding of {:?} was written", volume.shape);
    found
}

/// Runs `passes` twice. Each array has its own tolerance.
fn check(expected: &[Vec<f32>], tolerances: &[f64], passes: impl Fn() -> Vec<Vec<f32>>) {
    let found = passes();
    assert_eq!((found.len(), tolerances.len()), (expected.len(), expected.len()));
    for (index, &tolerance) in tolerances.iter().enumerate() {
        println!("array {index}");
        assert_close(&found[index..=index], &expected[index..=index], tolerance);
    }
    assert!(found == passes(), "two runs differ");
}

/// In bf16 this is the tensor cores' kernel, with plain multiplies for their two instructions.
#[test]
#[ignore = "needs a Vulkan driver"]
fn a_convolution_agrees_with_the_plain_one_in_every_tiling() {
    let card = card();
    // Tiles of three, two and one blocks, and several in each direction; rows staged six, four and two lines at
    // a time; several stretches; and enough rows for tall tiles.
    let cases = [
        (Shape::grid([5, 7, 9], 48, Format::F32), 48, Window::CUBE),
        (Shape::grid([3, 4, 5], 53, Format::F32), 90, Window::CUBE),
        (Shape::images([3, 9, 12], 11, Format::F32), 24, Window::SQUARE),
        (Shape::images([4, 130, 131], 3, Format::F32), 3, Window::SQUARE),
        (Shape::grid([3, 9, 7], 96, Format::F32), 5, Window::POINT),
    ];
    for (shape, outputs, window) in cases {
        let (inputs, taps, biased) = (shape.channels, window.taps(), window == Window::POINT);
        let count = outputs * inputs * taps;
        let (x, parameters) = (numbers(length(shape), 1, 0.0, 1.0), numbers(count + outputs, 2, 0.0, 1.0));
        let (cotangent, mut expected) = plain(&[&x, &parameters], |given| {
            let (x, weight) = (given[0].clone().reshape(dims(shape)), given[1].clone().narrow(0, 0, count));
            if biased {
                crate::mix::plain(
                    x,
                    weight.reshape([outputs, inputs]),
                    given[1].clone().narrow(0, count, outputs),
                )
            } else {
                let how = Convolution { constant: None, stride: 1, bf16: false };
                crate::conv::plain(x, weight.reshape([outputs, inputs, taps / 9, 3, 3]), how)
            }
        });
        // The input's gradient is added to the input itself.
        expected[1].iter_mut().zip(&x).for_each(|(grad, x)| *grad += x);

        let (mut table, layer) = (Table::default(), Layer { window, inputs, learned: inputs, outputs });
        let filter = table.add(layer, |output, input, tap| Some((output * inputs + input) * taps + tap));
        let filter = if biased { table.add_bias(filter, |output| count + output) } else { filter };
        for (format, tolerance) in FORMATS {
            let (shape, filters) =
                (shape.with_format(format), Filters::new(&card, &table, &card.upload(&parameters), format));
            println!("{shape:?} to {outputs}");
            check(&expected, &[EXACT, tolerance, EXACT], || {
                let (x, grad) =
                    (upload(&card, shape, &x), upload(&card, shape.with_channels(outputs), &cotangent));
                let gradient = card.upload(&vec![0.0f32; parameters.len()]);
                let y = conv::forward(&card, &x, &filters, filter, Format::F32);
                conv::of_weights(&card, &x, &grad, &filters, filter, &gradient);
                let of_x = conv::of_input(&card, &grad, &filters, filter, Some(x));
                vec![download(&card, &y), download(&card, &of_x), floats(&card, &gradient)]
            });
        }
    }
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn a_stride_of_two_agrees_with_the_plain_one() {
    let (card, shape) = (card(), Shape::images([2, 9, 12], 8, Format::F32));
    let (x, weights) = (numbers(length(shape), 1, 0.0, 1.0), numbers(16 * 8 * 9, 2, 0.0, 1.0));
    let (cotangent, expected) = plain(&[&x, &weights], |given| {
        let how = Convolution { constant: None, stride: 2, bf16: false };
        crate::conv::plain(
            given[0].clone().reshape(dims(shape)),
            given[1].clone().reshape([16, 8, 1, 3, 3]),
            how,
        )
    });
    let (mut table, layer) =
        (Table::default(), Layer { window: Window::POINT, inputs: 72, learned: 72, outputs: 16 });
    let filter = table.add(layer, |output, input, _| Some((output * 8 + input % 8) * 9 + input / 8));
    let filters = Filters::new(&card, &table, &card.upload(&weights), Format::F32);
    check(&expected, &[EXACT; 3], || {
        let windows = conv::unfold(&card, &upload(&card, shape, &x), Format::F32);
        let y = conv::forward(&card, &windows, &filters, filter, Format::F32);
        let (grad, gradient) = (upload(&card, y.shape, &cotangent), card.zeros(4 * weights.len()));
        conv::of_weights(&card, &windows, &grad, &filters, filter, &gradient);
        let of_x = Volume::zeros(&card, shape);
        conv::fold(&card, &conv::of_input(&card, &grad, &filters, filter, None), &of_x);
        vec![download(&card, &y), download(&card, &of_x), floats(&card, &gradient)]
    });
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn the_norm_agrees_with_the_plain_one() {
    let card = card();
    let shapes = [Shape::images([2, 29, 27], 24, Format::F32), Shape::grid([3, 9, 7], 16, Format::F32)];
    for (shape, (format, tolerance), skips) in
        [(shapes[0], FORMATS[0], false), (shapes[1], FORMATS[0], true), (shapes[0], FORMATS[1], true)]
    {
        let (shape, channels) = (shape.with_format(format), shape.channels);
        // Far enough from zero that a plain sum of squares would lose the variance.
        let (x, skip) = (numbers(length(shape), 1, 60.0, 1.0), numbers(length(shape), 3, 0.0, 1.0));
        let parameters = numbers(2 * channels, 2, 0.0, 1.0);
        let arrays = 3 + usize::from(skips);
        let (cotangent, expected) = plain(&[&x[..], &parameters, &skip][..arrays - 1], |given| {
            let [scale, shift] = [0, channels].map(|first| given[1].clone().narrow(0, first, channels));
            let skip = given.get(2).map(|skip| skip.clone().reshape(dims(shape)));
            crate::norm::plain(given[0].clone().reshape(dims(shape)) - 60.0, scale, shift, skip)
        });
        check(&expected, &[tolerance, tolerance, EXACT, tolerance][..arrays], || {
            let (skip, gradient) = (skips.then(|| upload(&card, shape, &skip)), card.zeros(8 * channels));
            let (y, saved) =
                norm::forward(&card, upload(&card, shape, &x), skip, &card.upload(&parameters), 0);
            let grads = norm::backward(&card, saved, &upload(&card, shape, &cotangent), &gradient);
            let [y, of_x, of_skip] = [y, grads.of_x, grads.of_skip].map(|volume| download(&card, &volume));
            [y, of_x, floats(&card, &gradient), of_skip][..arrays].to_vec()
        });
    }
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn resizing_agrees_with_the_plain_version() {
    let (card, small) = (card(), Shape::grid([3, 9, 7], 8, Format::F32));
    let x = numbers(length(small), 1, 0.0, 1.0);
    for size in [[6, 18, 14], [3, 17, 13]] {
        let large = Shape::grid(size, 8, Format::F32);
        let (cotangent, expected) =
            plain(&[&x], |given| crate::resize::plain(given[0].clone().reshape(dims(small)), size));
        check(&expected, &[EXACT; 2], || {
            let y = Volume::zeros(&card, large);
            resize::forward(&card, &upload(&card, small, &x), &y, 0);
            vec![
                download(&card, &y),
                download(&card, &resize::backward(&card, &upload(&card, large, &cotangent), small, 0)),
            ]
        });
    }
}

/// The moments of 500 voxels, and the maps' gradient as it lies on the card.
fn lift_both_ways(card: &Card, maps: Shape, x: &[f32], cotangent: &[f32]) -> [Volume; 2] {
    let lookup =
        Tensor::cat(vec![crate::lift::tests::lookup(), Tensor::zeros([4, 500, 1], &Default::default())], 2);
    let (lookup, maps) = (card.upload(&values(lookup.swap_dims(0, 1))), upload(card, maps, x));
    let moments = Volume::zeros(card, Shape::grid([5, 10, 10], 2 * maps.shape.channels, Format::F32));
    lift::forward(card, &maps, &lookup, &moments);
    let of_maps = lift::backward(card, &maps, &lookup, &upload(card, moments.shape, cotangent));
    [moments, of_maps]
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn lifting_agrees_with_the_plain_version_unless_it_would_overflow() {
    let (card, maps) = (card(), Shape::images([4, 6, 7], 8, Format::F32));
    let x = numbers(length(maps), 1, 0.0, 1.0);
    let (cotangent, expected) = plain(&[&x], |given| {
        crate::lift::plain(given[0].clone().reshape(dims(maps)), crate::lift::tests::lookup())
    });
    check(&expected, &[EXACT; 2], || {
        lift_both_ways(&card, maps, &x, &cotangent).map(|volume| download(&card, &volume)).into()
    });

    let [_, of_maps] = lift_both_ways(&card, maps, &numbers(length(maps), 1, 0.0, 1e9), &cotangent);
    assert!(floats(&card, &of_maps.buffer).iter().all(|value| value.is_nan()));
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn rendering_agrees_with_the_plain_version_unless_it_would_overflow() {
    let (card, rays) = (card(), crate::render::tests::rays::<Flex>(700));
    let (geometry, colour) = (numbers(4 * 120, 1, 0.0, 3.0), numbers(4 * 960, 2, 0.0, 1.0));
    let planes = |quads: &Tracked<Flex, 1>, [d, h, w]: [usize; 3]| {
        quads.clone().reshape([d, h, w, 4]).permute([3, 0, 1, 2])
    };
    let (sizes, mut image) = ([[5, 4, 6], [10, 8, 12]], std::cell::Cell::new(Vec::new()));
    let (cotangent, mut expected) = plain(&[&geometry, &colour], |given| {
        let (geometry, colour) = (planes(&given[0], sizes[0]), planes(&given[1], sizes[1]).narrow(0, 0, 3));
        let geometry = Tensor::cat(vec![geometry.clone().narrow(0, 3, 1), geometry.narrow(0, 0, 3)], 0);
        let sums = crate::render::plain(geometry, colour, rays.clone(), 19);
        image.set(values(sums.clone().inner()));
        // The cotangent is that of unit normals.
        let normal = sums.clone().narrow(1, 4, 3);
        let unit = normal.clone() / ((normal.clone() * normal).sum_dim(1) + 1e-8).sqrt();
        Tensor::cat(vec![sums.clone().narrow(1, 0, 4), unit, sums.narrow(1, 7, 1)], 1)
    });
    expected[0] = std::mem::take(image.get_mut());
    let passes = |colour: &[f32]| {
        let (geometry, colour, rays) =
            (card.upload(&geometry), card.upload(colour), card.upload(&values(rays.clone())));
        let scene = Scene { geometry: &geometry, colour: &colour, sizes, rays: &rays, samples: 19 };
        let image = scene.forward(&card);
        let [of_geometry, of_colour] = scene.backward(&card, &image, card.upload(&cotangent));
        Vec::from([image, of_geometry, of_colour].map(|buffer| floats(&card, &buffer)))
    };
    check(&expected, &[EXACT; 3], || passes(&colour));
    assert!(passes(&numbers(4 * 960, 2, 0.0, 1e12))[1].iter().all(|value| value.is_nan()));
}
