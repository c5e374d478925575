import socket
import subprocess
import sys
from pathlib import Path

import pytest

from agentserve.providers.local import progress
from agentserve.providers.local.encoders import choose_encoder


def start(name):
    command = [sys.executable, "-P", "-m", "agentserve.providers.local", name]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def prepared(process):
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    return Path(output.strip())


def refusal(name):
    process = start(name)
    errors = process.communicate()[1]
    assert process.returncode == 1
    assert "Traceback" not in errors
    return errors


def test_two_processes_convert_once_and_leave_only_the_model(hub, tmp_path, tiny_gguf):
    first, second = start("tiny/smol"), start("tiny/smol")
    model = prepared(first)
    assert prepared(second) == model
    assert model.read_bytes() == tiny_gguf.read_bytes()
    assert hub.downloads.count("model.safetensors") == 1
    kept = [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    assert [path for path in kept if path.suffix != ".lock"] == [model]


def test_a_prepared_model_needs_no_hub(hub):
    model = prepared(start("tiny/smol"))
    hub.repositories.clear()
    assert prepared(start("tiny/smol")) == model


def test_a_killed_download_goes_on_with_the_files_it_lacks(hub, tiny_gguf):
    hub.flowing.clear()
    killed = start("tiny/smol")
    assert hub.holding.wait(60)
    killed.kill()
    killed.communicate()
    hub.flowing.set()
    assert prepared(start("tiny/smol")).read_bytes() == tiny_gguf.read_bytes()
    assert hub.downloads.count("tokenizer.json") == 1


def test_what_hugging_faces_own_cache_holds_is_not_downloaded_again(hub):
    hub.repositories["a/b"] = {"m.gguf": b"GGUF1"}
    fetch = "import huggingface_hub; huggingface_hub.hf_hub_download('a/b', 'm.gguf')"
    subprocess.run([sys.executable, "-P", "-c", fetch], check=True)
    assert prepared(start("a/b")).read_bytes() == b"GGUF1"
    assert hub.downloads == ["m.gguf"]


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("a/b", ["m-Q4_K_M.gguf"]),
        ("a/b/m-Q2_K.gguf", ["m-Q2_K.gguf"]),
        (
            "a/b/big/m-00002-of-00002.gguf",
            ["big/m-00001-of-00002.gguf", "big/m-00002-of-00002.gguf"],
        ),
    ],
)
def test_only_the_chosen_gguf_file_is_downloaded_with_all_its_parts(hub, name, files):
    offered = {
        "m-Q2_K.gguf",
        "m-Q4_K_M.gguf",
        "m-Q8_0.gguf",
        "mmproj-other-Q4_K_M.gguf",
        "other-Q2_K.gguf",
        *files,
    }
    hub.repositories["a/b"] = {file: b"GGUF" + file.encode() for file in offered}
    model = prepared(start(name))
    assert hub.downloads == files
    assert model.read_bytes() == b"GGUF" + files[0].encode()
    assert len(list(model.parent.iterdir())) == len(files)


@pytest.mark.parametrize(
    ("name", "files", "cure"),
    [
        ("a/unknown", {}, "Check the name"),
        ("a/b/other.gguf", {"m.gguf": b"GGUF"}, "Its GGUF files: m.gguf"),
        ("a/b", {"m.gguf": b"<html>"}, "is not a GGUF file"),
        ("a/b", {"README.md": b"Hello"}, "neither GGUF files nor SmolLM weights"),
    ],
)
def test_a_repository_that_cannot_serve_is_refused_with_the_cure(hub, name, files, cure):
    hub.repositories["a/b"] = files
    assert cure in refusal(name)


def test_the_default_model_is_converted_where_the_hub_lacks_the_ready_file(hub, tiny_gguf):
    hub.repositories["HuggingFaceTB/SmolLM3-3B"] = hub.repositories["tiny/smol"]
    assert prepared(start("")).read_bytes() == tiny_gguf.read_bytes()


def test_a_vision_model_is_downloaded_with_its_image_encoder(hub):
    names = ["seer-Q4_K_M.gguf", "mmproj-F16.gguf"]
    offered = [*names, "seer-Q8_0.gguf", "mmproj-F32.gguf"]
    hub.repositories["a/b"] = {file: b"GGUF" + file.encode() for file in offered}
    assert prepared(start("a/b")).name == names[0]
    assert hub.downloads == names
    assert prepared(start("a/b")).name == names[0]


@pytest.mark.parametrize(
    ("others", "encoder"),
    [
        (["mmproj-model-f16.gguf", "Seer-4B-UD-Q8_K_XL.gguf"], "mmproj-model-f16.gguf"),
        (["mmproj-model-f16.gguf", "Talker-Q4_0.gguf"], None),
        (["mmproj-Seer-4B-f16.gguf", "Talker-Q4_0.gguf"], "mmproj-Seer-4B-f16.gguf"),
        (["Seer-4B.mmproj-Q8_0.gguf", "Talker-Q4_0.gguf"], "Seer-4B.mmproj-Q8_0.gguf"),
        (["mmproj-Seer-4B-Big-f16.gguf", "Seer-4B-Big-Q4_0.gguf"], None),
    ],
)
def test_a_model_is_not_paired_with_an_encoder_that_may_be_anothers(others, encoder):
    assert choose_encoder("Seer-4B-Q4_K_M.gguf", ["Seer-4B-Q4_K_M.gguf", *others]) == encoder


def test_weights_of_another_model_are_refused_before_they_are_downloaded(hub):
    hub.repositories["tiny/smol"]["config.json"] = b'{"model_type": "llama", "vocab_size": 32000}'
    assert "a GGUF build" in refusal("tiny/smol")
    assert hub.downloads == ["config.json"]


def test_damaged_weights_leave_no_model(hub, tmp_path):
    files = hub.repositories["tiny/smol"]
    files["model.safetensors"] = files["model.safetensors"][:-100]
    assert "Cannot convert tiny/smol" in refusal("tiny/smol")
    assert not list(tmp_path.rglob("*.gguf"))


def test_a_disk_without_room_is_reported_before_the_download(hub):
    hub.claimed_sizes["model.safetensors"] = 10**18
    assert "Free some disk space, or set AGENTSERVE_CACHE_DIR" in refusal("tiny/smol")
    assert "model.safetensors" not in hub.downloads


def test_a_cache_that_cannot_be_written_names_the_setting(tmp_path):
    (tmp_path / "cache").write_text("a file where the folder should be")
    assert "set AGENTSERVE_CACHE_DIR" in refusal("tiny/smol")


def test_no_network_names_the_cure(monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        assert "Connect to the network" in refusal("tiny/smol")


def test_progress_is_told_every_few_seconds_and_no_more_often(monkeypatch):
    now, said = 0, []
    monkeypatch.setattr(progress, "monotonic", lambda: now)
    download = progress.ByteProgress("Downloading", 7 * 10**9, said.append)
    for _ in range(7):
        now += 1
        download.advance(10**9)
    assert said == ["Downloading: 43% of 7.0 GB.", "Downloading: 86% of 7.0 GB."]
