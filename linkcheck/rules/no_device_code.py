from collections.abc import Iterator

from linkcheck.model.binary import Role
from linkcheck.model.findings import Finding, Severity
from linkcheck.model.rule import Context, Explanation, Rule


def check(context: Context) -> Iterator[Finding]:
    for binary in context.binaries:
        if binary.role is Role.NAMED and not binary.has_device_code:
            yield Finding(
                rule=RULE.name,
                severity=Severity.ERROR,
                message="CUDA code is required here, and there is no kernel or device variable",
                path=binary.path,
                identity=(),
                fix="check that the build found nvcc, and that the link kept the CUDA objects",
            )


RULE = Rule(
    name="no-device-code",
    summary="With `--require-cuda`, an input holds no CUDA device code.",
    check=check,
    explanation=Explanation(
        finds="""
A file, wheel or folder that you named and that holds no kernel and no device variable. A wheel or
folder counts as a whole, and so do objects that are named together. An error, and only with
`--require-cuda`: without it such an input is listed as not checked, and the exit code is 3,
unless it is an archive or object beside others that have device code.
""",
        why="""
Many builds fall back to the CPU when they find no CUDA compiler, and a linker takes from a static
archive only the objects that something refers to. Either way the build succeeds, and the product
ships without its kernels.
""",
        before="""
// CMakeLists.txt
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
endif()
""",
        after="""
// CMakeLists.txt: fails where there is no compiler
enable_language(CUDA)
""",
        cannot_see="""
Kernels that the program compiles or downloads when it runs. One missing library, in a wheel or
folder whose others have device code.
""",
    ),
)
