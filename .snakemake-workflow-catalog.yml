usage:
  mandatory-flags:
    desc: Install Fyke in Snakemake's environment first. The rules call its Python package.
  software-stack-deployment:
    conda: true
  report: true
