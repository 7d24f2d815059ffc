version 1.0

# Counts the bases of each sample, and merges the counts into one table.
workflow bases {
  input {
    Array[File] samples
    String image
  }

  scatter (sample in samples) {
    call count { input: fasta = sample, image = image }
  }
  call merge { input: rows = count.row, image = image }

  output {
    File table = merge.table
  }
}

task count {
  input {
    File fasta
    String image
  }
  String name = basename(fasta, ".fa")

  command <<<
    set -euo pipefail
    printf '%s' '~{name}' > row.tsv
    for base in A C G T; do
      printf '\t%d' "$(grep -v '^>' '~{fasta}' | tr acgt ACGT | tr -cd "$base" | wc -c)" >> row.tsv
    done
    echo >> row.tsv
  >>>

  output {
    File row = "row.tsv"
  }
  runtime {
    docker: image
    cpu: 1
    memory: "128 MiB"
  }
}

task merge {
  input {
    Array[File] rows
    String image
  }

  command <<<
    set -euo pipefail
    printf 'sample\tA\tC\tG\tT\n' > bases.tsv
    sort '~{sep="' '" rows}' >> bases.tsv
  >>>

  output {
    File table = "bases.tsv"
  }
  runtime {
    docker: image
    cpu: 1
    memory: "128 MiB"
  }
}
