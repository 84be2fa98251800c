# Comments reach the script too.
fold: 07
clip: .inf
depth: null
augment: no
flags: --a 1 --b 'two words'
empty: ''
pattern: '*.yaml'
title: it's $HOME
weights: {0: 1.5, 1: 2}
options: {rate: 1e-5, name: a b, sizes: [1, null, true], none: [], fast: true, slow: false, deep: {limit: -.inf, x: ~}}
