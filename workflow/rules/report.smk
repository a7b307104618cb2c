rule import_obitools:
    """Read a result of OBITools, which is then compared like a method."""
    input:
        source=declare_inputs(plan.get_obitools_result),
        pcrs=resolve_path(f"work/{list_tracks(plan.run.markers[0].methods)[0]}/pcrs.parquet"),
    output:
        **name_tables("work/imports/{name}", IMPORTED_TABLES),
        record=resolve_path("work/jobs/import_obitools.{name}.json"),
    log:
        resolve_path("logs/import_obitools.{name}.log"),
    benchmark:
        resolve_path("logs/import_obitools.{name}.benchmark.tsv")
    conda:
        "../../envs/base.yaml"
    threads: 1
    resources:
        **CPU_RESOURCES,
        mem_mb=scale_resource(2000),
        runtime=scale_resource(10),
    params:
        fyke=get_job_command,
        version=STAGE_VERSIONS["import_obitools"],
        files=describe_inputs(plan.get_obitools_result),
        work_directory=subpath(output.kept, parent=True),
    shell:
        "{params.fyke} --record {output.record:q} import_obitools"
        " --source {params.files[source]:q} --pcrs {input.pcrs:q}"
        " --work-directory {params.work_directory:q} >{log:q} 2>&1"


rule explain:
    """Export a model's prototypes, and explain its call of each detected species."""
    input:
        plan.list_explain_inputs,
    output:
        reasons=resolve_path("{marker}work/{method}/reasons.json"),
        prototypes=resolve_path("{marker}{method}/prototypes.fasta"),
        record=resolve_path("{marker}work/jobs/explain.{method}.json"),
    log:
        resolve_path("{marker}logs/explain.{method}.log"),
    benchmark:
        resolve_path("{marker}logs/explain.{method}.benchmark.tsv")
    conda:
        "../../envs/networks.yaml"
    threads: 1
    resources:
        **CPU_RESOURCES,
        mem_mb=scale_resource(2000, 40),
        runtime=scale_resource(15, 0.05),
    params:
        fyke=get_job_command,
        version=STAGE_VERSIONS["explain"],
        layout=get_layout,
        settings=plan.get_prediction_settings,
    shell:
        "{params.fyke} --record {output.record:q} explain --layout {params.layout:q}"
        " --method {wildcards.method} --settings {params.settings:q} --reasons {output.reasons:q}"
        " --prototypes {output.prototypes:q} >{log:q} 2>&1"


rule report:
    """Compare the methods, and draw the figures and the page."""
    input:
        tables=plan.list_report_inputs,
        files=declare_inputs(plan.get_report_files),
    output:
        page=report(
            resolve_path("{marker}report.html"),
            caption="../report/page.rst",
            category="Results",
            labels={"file": "{marker}report.html"},
        ),
        figures=directory(resolve_path("{marker}figures")),
        tables=directory(resolve_path("{marker}comparison")),
        record=resolve_path("{marker}work/jobs/report.json"),
    log:
        resolve_path("{marker}logs/report.log"),
    benchmark:
        resolve_path("{marker}logs/report.benchmark.tsv")
    priority: 1
    conda:
        "../../envs/base.yaml"
    threads: 1
    resources:
        **CPU_RESOURCES,
        mem_mb=scale_resource(1500, 100),
        runtime=scale_resource(15, 0.05),
    params:
        fyke=get_job_command,
        version=STAGE_VERSIONS["report"],
        files=describe_inputs(plan.get_report_files),
        layout=get_layout,
        settings=lambda wildcards: format_json(plan.config.report),
        comparison=lambda wildcards: format_json(plan.config.comparison),
        seed=plan.config.seed,
    shell:
        "{params.fyke} --record {output.record:q} report --layout {params.layout:q}"
        " --settings {params.settings:q} --comparison {params.comparison:q} --seed {params.seed}"
        " --page {output.page:q} --figures {output.figures:q} --tables {output.tables:q}"
        " >{log:q} 2>&1"


rule exports:
    """Write the ASV and MOTU tables, the workbook and the files for other programs."""
    input:
        tables=plan.list_report_inputs,
        files=declare_inputs(plan.get_report_files),
    output:
        asvs=report(
            resolve_path("{marker}asvs.tsv"),
            caption="../report/asvs.rst",
            category="Results",
            labels={"file": "{marker}asvs.tsv"},
        ),
        asv_sequences=report(
            resolve_path("{marker}asvs.fasta"),
            caption="../report/asv_sequences.rst",
            category="Results",
            labels={"file": "{marker}asvs.fasta"},
        ),
        motus=report(
            resolve_path("{marker}motus.tsv"),
            caption="../report/motus.rst",
            category="Results",
            labels={"file": "{marker}motus.tsv"},
        ),
        workbook=report(
            resolve_path("{marker}results.xlsx"),
            caption="../report/workbook.rst",
            category="Results",
            labels={"file": "{marker}results.xlsx"},
        ),
        directory=directory(resolve_path("{marker}exports")),
        record=resolve_path("{marker}work/jobs/exports.json"),
    log:
        resolve_path("{marker}logs/exports.log"),
    benchmark:
        resolve_path("{marker}logs/exports.benchmark.tsv")
    conda:
        "../../envs/base.yaml"
    threads: 1
    resources:
        **CPU_RESOURCES,
        mem_mb=scale_resource(1500, 100),
        runtime=scale_resource(15, 0.05),
    params:
        fyke=get_job_command,
        version=STAGE_VERSIONS["exports"],
        files=describe_inputs(plan.get_report_files),
        layout=get_layout,
    shell:
        "{params.fyke} --record {output.record:q} exports --layout {params.layout:q}"
        " --workbook {output.workbook:q} --directory {output.directory:q}"
        " --motus {output.motus:q} --asvs {output.asvs:q}"
        " --asv-sequences {output.asv_sequences:q} >{log:q} 2>&1"
