stages:
  words:
    cmd: |
      printf '[%s]\n' ${fold} ${clip} ${depth} ${augment} ${flags} ${empty} "${flags}" x${empty}y > words.txt
      cd / && export LOST=1
      false; printf '[%s]\n' ${options} ${options.sizes[-1]} "$LOST" $DVC_STAGE >> words.txt # a comment
      false | printf '[%s]\n' par${pattern} >> words.txt
    deps: [params.yaml]
    outs: [words.txt]
  copy:
    cmd:
      - >
        cp \
          params.yaml copy.yaml
    params: [fold]
    outs: [copy.yaml]
