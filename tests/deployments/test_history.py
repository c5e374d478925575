from tests.deployments.operator import live
from tests.servers import error_of, ok


def test_a_diff_has_each_kind_of_change_and_a_bounded_size(operator):
    same = {"same.txt": "Same.\n"}
    old = {"gone.txt": "Bye.\n", "logo.png": b"\0\1", "big.txt": "a\n" * 6000}
    new = {"new.txt": "Hi.", "logo.png": b"\0\2", "big.txt": "b\n" * 6000}
    wide = {f"wide/{n}": "x" * 300_000 for n in range(2)}
    live(operator.upload("diffed", same | old))
    live(
        operator.upload("diffed", same | new | wide | {"agent/instructions.md": "Help.\nKindly.\n"})
    )

    answer = ok(operator.api.get("/deployments/diffed/diff", params={"from": 1, "to": 2}))

    files = {
        file["path"]: (file["change"], file["binary"], file["text"]) for file in answer["files"]
    }
    too_large = "This change is too large to show.\n"
    assert files.pop("wide/0")[2].endswith("xxx\n")
    assert files == {
        "agent/instructions.md": (
            "changed",
            False,
            "--- a/agent/instructions.md\n+++ b/agent/instructions.md\n"
            "@@ -1 +1,2 @@\n Help.\n+Kindly.\n",
        ),
        "big.txt": ("changed", False, too_large),
        "gone.txt": ("removed", False, "--- a/gone.txt\n+++ /dev/null\n@@ -1 +0,0 @@\n-Bye.\n"),
        "logo.png": ("changed", True, ""),
        "new.txt": ("added", False, "--- /dev/null\n+++ b/new.txt\n@@ -0,0 +1 @@\n+Hi.\n"),
        "wide/1": ("added", False, too_large),
    }


def test_a_failed_generation_has_no_files_to_export(operator):
    operator.deploy("unbuilt", "upload", content=b"no archive")

    response = operator.api.get("/deployments/unbuilt/generations/1/export")

    assert error_of(response) == (409, "conflict")
