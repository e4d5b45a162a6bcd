"""The codes of all findings. They must not change, because configs and scripts name them.

scripts/generate_docs.py makes the tables of docs/findings.md from the comments below. `# == NAME` starts a table. The
comment above a code is `SEVERITIES: MEANING`, with the code's own severity first. Its first sentence is the meaning,
and any further sentences are details. runner/verdict/policy.py says when a finding gets another severity.
"""

from typing import Literal, get_args

Code = Literal[
    # == Setting up the run
    # note: A source could not be checked and a local copy was used, or a ComfyUI commit lacks files.
    "source-notice",
    # note, warning: A key or flag does nothing in this run. It is a warning if it is unknown, or a Python version that
    #   the base image overrides. It also reports a requirement that a narrowed or broken run can't enforce.
    "config-no-effect",
    # note: An attached or Desktop run has no probe, so the checks that need the probe did not run.
    "checks-skipped",
    # note: Some files were not copied into the lane, or not collected from it. Examples are a Python environment,
    #   untracked weights over 50 MiB and a link that leaves the pack.
    "files-left-out",
    # note: An earlier attempt broke on the cluster, and this is a further one.
    "retried",
    # warning: A file holds a Git LFS pointer instead of its content.
    "lfs-pointer",
    # error: A pack with a `PublisherId` imports a file that `.comfyignore` keeps from the registry's users. It is a
    #   warning if only a function imports it.
    "comfyignored-import",
    # note: `--with-peers` can't find or clone a pack that a workflow names. The run goes on without it.
    "peer-not-found",
    # note, warning: A declared model is not in the cache. It is a warning if it needs a login, or has no hash and is on
    #   no hub.
    "model-not-downloaded",
    # error: A declared model's address does not work, or the file has a different hash.
    "model-download-failed",
    # note: The lane's user can't read a file of `--models`.
    "model-unreadable",
    # note: NVML doesn't answer in a CUDA lane, so there are only torch's figures.
    "vram-unmeasured",
    # note: The lane runs under Wine, and not on Windows itself.
    "under-wine",
    # error: Fewer of the pack's nodes ran than `min_nodes_run` asks for.
    "too-few-nodes-ran",
    # error: A workflow that `must_run` lists was skipped.
    "required-workflow-skipped",
    # == syntax
    # error, warning: The lane's Python can't decode or compile a `.py` file. A BOM, CRLF, a coding line and emoji are
    #   fine. It is a warning for a file in a `scripts` folder, and for a `pyproject.toml` that is not TOML.
    "syntax-error",
    # note: A Python file or a script is too large for the static rules to read. Fix: keep data in a data file, or lint
    #   the bundle's sources.
    "file-too-large",
    # note: The pack has neither `requirements.txt` nor `pyproject.toml`.
    "no-dependency-file",
    # warning, note: A package is in `[project] dependencies` but not in `requirements.txt`, the only list that
    #   installers read. It is a note for the reverse, if no file imports it, if `install.py` names it, and in a run
    #   with `registration`, which shows whether the pack lacks it. ComfyUI's own packages are not compared.
    "dependency-lists-differ",
    # warning, note: The code calls `.cuda()` or `.to("cuda")` with no device check or exception handler around it,
    #   before it or in every caller. It is a note in code that no node and no import reaches. Fix: use
    #   `comfy.model_management.get_torch_device()`.
    "device-hardcoded",
    # warning, note, error: The code reads text without naming an encoding. It is a warning for a non-ASCII file that
    #   the pack ships, and a note for any other file. It is an error if cp1252 makes it raise on a Windows lane. Fix:
    #   pass `encoding="utf-8"`.
    "default-encoding",
    # warning: Code that a node calls uses pip to change packages. Fix: list the package in `requirements.txt`.
    "pip-at-run",
    # == coverage
    # error, warning: No workflow uses these nodes. It is a warning if the ids are computed on import and no server
    #   listed them.
    "node-not-covered",
    # error: No workflow sets a value that `[test.coverage.inputs]` lists.
    "input-not-covered",
    # == warnings
    # warning: The pack has a `.safetensors`, `.ckpt`, `.bin`, `.pth`, `.pt`, `.onnx` or `.gguf` file. Fix: load it from
    #   ComfyUI's models folder.
    "weights",
    # warning: A string starts in a home, mount or drive folder. Fix: start from `__file__` or
    #   `folder_paths`.
    "abs-paths",
    # == hazards
    # warning: A device that may be the CPU is passed to `torch.cuda.*`. Fix: check `device.type`.
    "cpu-into-cuda",
    # warning: A node changes a MODEL, VAE, CLIP, CLIP_VISION, LATENT, CONDITIONING, CONTROL_NET, STYLE_MODEL or GLIGEN
    #   input in place. Fix: clone or copy it first.
    "input-mutation",
    # warning: Two requirements provide `cv2`, `onnxruntime` or `PIL`. Fix: keep one.
    "dist-conflict",
    # warning, note: The code uses `cv2` with no OpenCV declared, or a contrib module with no contrib build. It is a
    #   note if that use is guarded.
    "cv2-contrib",
    # warning: The code runs `pip` or `python -m pip` from the PATH. Fix: use `sys.executable -m pip`.
    "bare-pip",
    # warning: A device is fixed to `"cuda"` with no check in the same function. A move to it is
    #   `device-hardcoded`. Fix: use `get_torch_device()`.
    "cuda-literal",
    # == javascript
    # warning: A script writes to a property of `window`, `globalThis` or `self`, other than `__THREE__` and
    #   `location`. Fix: keep the value in a module.
    "global-write",
    # warning: A script writes to `document.cookie` or `document.adoptedStyleSheets`. Fix: use a prefixed storage
    #   key, or a shadow root.
    "shared-document-write",
    # warning: A script writes under `LiteGraph`, `LGraph*`, `ContextMenu`, `app`, `api`, `ComfyApp`,
    #   `ComfyWidgets` or a built-in type, but not to a single node or link. Fix: use an extension hook or a method
    #   of the object.
    "shared-object-monkeypatch",
    # warning: A script listens on `document`. Fix: listen on the pack's own element; use `setPointerCapture` or
    #   `keybindings`.
    "document-level-listener",
    # warning: A script inserts a visible element under `document`, or at an element looked up by a
    #   name outside the namespaces. Fix: use `addDOMWidget`, a sidebar tab, a panel or a dialog.
    "shared-dom-injection",
    # warning: A `message` handler on `window` reads neither `source` nor `origin`, or can't be
    #   found. Fix: return early unless `event.source` is the pack's frame.
    "unguarded-message-listener",
    # warning: A script hooks or changes a node that the pack does not register. Only reading a node's type does not
    #   count. The rule is off if the pack's nodes are unknown.
    "foreign-node-hook",
    # warning, note: The `name` given to `app.registerExtension` is outside the namespaces.
    "unnamespaced-extension",
    # warning, note: The tag given to `customElements.define` is outside the namespaces.
    "unnamespaced-custom-element",
    # warning, note: The `type` of a message posted to a window or frame is outside the namespaces.
    "unprefixed-message-type",
    # warning, note: A key written to or removed from `localStorage` or `sessionStorage` is outside the
    #   namespaces.
    "unprefixed-storage-key",
    # warning, note: The name of a `BroadcastChannel` is outside the namespaces.
    "unprefixed-broadcast-channel",
    # warning, note: An injected selector has no class, id, tag or attribute in the namespaces. Fix: give
    #   it a prefixed class, or use a shadow root.
    "global-css",
    # warning: A script imports by package name, such as `import "three"`. Fix: bundle the package, or import it
    #   by path.
    "unresolvable-bare-import",
    # warning: A script injects CSS whose selectors are not literal. Fix: write the selectors out, or use a shadow root.
    "unscoped-css-injection",
    # note: A script has a syntax error, or syntax newer than the parser, so one top-level statement was not checked.
    "js-unparsed",
    # == install
    # error: pip can't install a requirement. Levels that need the environment are skipped.
    "requirements-failed",
    # error: A requirement has no wheel for the lane's Python, and the lane has no tool to build it.
    "needs-compiler",
    # error: On a Windows lane, a requirement has wheels only for other systems, or none and a source that doesn't
    #   build.
    "no-windows-wheel",
    # error, warning: A requirement has an option, a trailing `\` or `#subdirectory=`, which the `manager` and
    #   `registry` routes don't support. It is an error if pip then fails.
    "requirements-line-by-line",
    # error: `install.py` exits with an error or runs out of time. Later levels still run.
    "install-script-failed",
    # error, warning: `install.py` prints a traceback and exits with 0. It is a warning if it ignores a failure of pip.
    "install-swallows-failure",
    # error: The install changed torch, torchvision or torchaudio. The finding names the requirement.
    "torch-replaced",
    # warning, note: The install downgraded numpy. The finding names the requirement. It is a note if the limit is that
    #   of a dependency which the pack does not pin.
    "numpy-downgraded",
    # warning: Several distributions own `cv2`.
    "opencv-variants",
    # warning: `pip check` reports something that it did not in the image.
    "dependency-conflict",
    # warning, note: The install downgraded or removed another of ComfyUI's packages. It is a note in the same case.
    "packages-changed",
    # warning: A pack of `[node_packs]` or of `--with-peers` does not install or load.
    "peer-pack-failed",
    # == Causes of an exception
    # error, warning: A module is not installed. The finding names the distribution to declare. It is a warning if a
    #   function imports it unguarded and no workflow reached that line; and for torchaudio, which every lane has, if
    #   this ComfyUI does not require it.
    "undeclared-python-dep",
    # error: A shared library, such as libGL, is not in the lane.
    "missing-system-lib",
    # error, warning: A path spells out a folder name that the pack is not installed under. It is a warning if it is an
    #   address in a script.
    "folder-name-assumed",
    # error: A file that the pack ships is opened by a relative path, which starts at ComfyUI's folder. Fix: start from
    #   `__file__`.
    "working-folder-assumed",
    # error: A git submodule is empty on this install route.
    "submodule-missing",
    # error, warning: A file is named with other letter case, or with backslashes. On a Windows lane, also two files
    #   that differ only in case: a warning unless they are code.
    "case-mismatch",
    # error: On a Windows lane, a path is split at `/`, is read as escapes, is under `/tmp`, or has a name that Windows
    #   refuses.
    "windows-path",
    # error: On a Windows lane, the code uses a module or function that Windows lacks, or moves or deletes an open file.
    "posix-only",
    # error: The pack imports a name that this ComfyUI does not have.
    "core-import-moved",
    # error: A running node uses a name that this ComfyUI does not have.
    "core-call-moved",
    # error: CUDA is used on a CPU lane. The check is skipped if the pack declares that it needs a GPU, by an
    #   `Environment :: GPU` classifier or by listing only CUDA lanes.
    "cuda-assumed",
    # == registry
    # error, warning: `pyproject.toml` has metadata that `comfy node publish` or the Registry's specification refuses.
    #   It is a warning if the value is only dropped.
    "registry-metadata",
    # error, warning, note: The code calls `eval` or `exec`, which the Registry forbids. Several statements on one line
    #   give a warning if you named the level, and otherwise a note.
    "registry-code-rule",
    # error, warning: The archive would lack a file that the pack needs, or hold one that is named like a credential.
    "registry-archive",
    # error: The lane's ComfyUI, Python or frontend is outside the range that `pyproject.toml` declares.
    "version-not-supported",
    # == registration
    # error: Importing the pack raises, for a cause other than those above.
    "import-failed",
    # error: `prestartup_script.py` raises.
    "prestartup-failed",
    # error, warning, note: The pack has no node and no script. It is a warning if it adds routes or patches instead,
    #   and a note if its source then defines no node either. It is also a warning if the pack has only scripts and all
    #   its workflows use unknown nodes. Under `coverage`, any pack with no node gets the error.
    "no-nodes",
    # error, warning, note: The pack caught an exception while loading and lost some nodes. It is a note if it calls
    #   them optional, or reports an `ImportError` that it expected. It is a warning if it reports another exception
    #   from an import that it guards by name, or if that import names a module of its own that it does not have.
    "partial-registration",
    # error: The pack caught an exception while loading and registered nothing.
    "swallowed-registration",
    # warning, note: A node class was never given to ComfyUI. It is a note if that looks intended: its entry is
    #   commented out or behind a switch, another class calls it or has its id, or its name marks it as retired or an
    #   example.
    #   A class that has no output and is in no mapping does not count, as ComfyUI could not run it.
    "node-not-registered",
    # error: An id of `expected_nodes` did not register.
    "expected-node-missing",
    # error: ComfyUI or another pack has the same node id. The finding says which one is used.
    "duplicate-node-id",
    # warning: The pack maps an old id, with `NodeReplace`, to a node that is not registered.
    "replacement-missing",
    # error: A node is registered but missing from `/object_info`, so nobody can add it.
    "input-types-raises",
    # warning, error: pip runs while ComfyUI starts. It is an error if packages changed.
    "pip-at-import",
    # warning, error: The pack restarts ComfyUI while it loads. It is an error if it does so at every start, or while a
    #   workflow runs.
    "restarts-comfyui",
    # warning, error: A host is looked up while ComfyUI starts. It is an error if the pack can't load without it.
    "network-at-import",
    # warning, error, note: A function or class of ComfyUI is replaced on import. It is an error if core nodes then fail
    #   in it, or give another output. It is a note for a wrapper that takes the original's arguments and calls it,
    #   and in a pack that has no node and no script.
    "core-monkey-patch",
    # warning, error: The pack's folder hides other modules. It is an error if an import got the wrong one.
    "sys-path-shadowing",
    # warning, error, note: The pack changes what all packs share, on import or in a node, and does not put it back.
    #   Examples are the working folder, torch's default dtype, `torch.load` and a function of ComfyUI. It is an error
    #   if a node does it and core nodes then give another output. It is a note for a wrapper around ComfyUI's function,
    #   and in a pack that has no node and no script.
    "shared-state-changed",
    # warning: An import is unguarded, and fails on many users' machines. Examples are `pkg_resources`, a module that a
    #   newer Python has dropped, `tkinter` and `fcntl`.
    "import-not-portable",
    # note: Constructors ran with empty modules for absent `[cuda] packages`.
    "cuda-packages-stubbed",
    # error: The server does not boot in time, stops answering, or answers a core route with an error.
    "server-hangs",
    # == Server failures
    # error: A signal killed the server. `crash_dump.log` has the stacks.
    "native-crash",
    # error: The server was killed at the lane's memory limit.
    "out-of-memory",
    # error: The lane's limit on processes and threads was reached.
    "too-many-processes",
    # error: The lane wrote more than `--limit disk` allows, and was ended.
    "disk-limit",
    # error: The server exited by itself. The finding names the packages that the install changed.
    "server-exited",
    # error: The server's WebSocket was down for 30 s during a workflow.
    "socket-down",
    # == instantiation
    # error, warning, note: Calling the class raises or hangs. It is a warning if it only wants a model, or raises its
    #   own ImportError to ask for another pack. It is a note if it can't reach a server.
    "constructor-failed",
    # error, warning: `FUNCTION` names no method, or one that can't take the node's inputs. It is a warning if only an
    #   optional input is refused, or the method does nothing but raise.
    "function-missing",
    # error: A node's definition has a bare string where a tuple is required, or `INPUT_TYPES` that is not JSON.
    "definition-invalid",
    # error: A default lies outside its own `min` and `max`.
    "default-out-of-range",
    # warning: `IS_CHANGED` can't take the node's inputs. One that is meant to run the node every time does not count.
    "is-changed-signature",
    # == static_capture
    # error: A workflow's file is not JSON, is too large, or has an entry that is no node; or a file in `subgraphs/` is
    #   no blueprint.
    "workflow-unreadable",
    # error: The frontend can't build a workflow's graph.
    "workflow-load-failed",
    # error, warning: A script can't be imported. It is a warning if it is no extension, needs another
    #   site, or is only served twice. It is a warning too if a node has an extension, and no script is served.
    "js-load-failed",
    # error, warning: A script throws: in a hook, in a node's constructor or uncaught. It is a warning over a workflow
    #   that lacks other packs' nodes or is no example, and if it happens only with Nodes 2.0, a subgraph, a button or
    #   a generated graph. It is also a warning if it may come from a site that the lane can't reach, and if it ends
    #   only the script's own timer or callback.
    "js-throws",
    # warning: A script has an uncaught error with no stack of its own, which the page without the pack does not have.
    "js-uncaught",
    # warning, note: A script asks ComfyUI for a path that no route and no file serves. It is a note if an install from
    #   the Registry has that path, if it is a file of another pack, or if the script catches the failure of a route
    #   whose prefix is not the pack's.
    "js-not-found",
    # warning: A script stops the page with `alert()`.
    "js-alert",
    # error, warning, note: One of the pack's routes raises. It is a warning if the workflow lacks nodes, the node has
    #   no file to list, or `exercise` called a route that takes no values. It is a note for made-up values.
    "route-raised",
    # error, warning: A widget's value is lost, moves to another widget or keeps changing after saving and loading. A
    #   value that a script derives from other widgets does not count. It is a warning if one number only goes up by 1.
    "js-breaks-reload",
    # error: A script throws because this frontend forbids replacing a property.
    "frontend-api-moved",
    # warning, note: A script imports a legacy module such as `scripts/ui.js`, or makes the frontend print a
    #   deprecation. It is a note if the script uses the replacement beside it, or only passes a needless argument.
    "frontend-api-deprecated",
    # error: With the pack's scripts in it, the page stops responding, or does not queue the workflow that was loaded.
    "frontend-hangs",
    # == validation
    # error, warning, note: A workflow uses an id that the pack no longer has. The finding names the closest id. It is a
    #   warning if the id only resembles one of the pack's, and for a blueprint's node that nothing registers. It is a
    #   note if the id has a replacement, with which the
    #   workflow then ran.
    "workflow-renamed-node",
    # error, warning: A saved value is no longer valid. It is a warning if the server accepts a value that has the wrong
    #   type for its widget.
    "workflow-shifted-widgets",
    # error: A required input has no value and no link.
    "workflow-missing-input",
    # error: The server refuses a workflow for another reason, or the workflow lacks the definition of a subgraph.
    "workflow-invalid",
    # error, warning, note: A workflow has no output node, so ComfyUI refuses it. It is an error if it ends in a node of
    #   the pack that has no outputs and lacks `OUTPUT_NODE = True`, and a note if it only displays unlinked nodes.
    "workflow-no-output",
    # warning, note: A workflow stopped midway, because it needs the real version of a stand-in file. It is a note if it
    #   needs a real model, a pack, a server or a device, and for a file among the templates in which no workflow could
    #   be read.
    "workflow-not-run",
    # note: A workflow runs on a generated image, mask, sound or clip.
    "stand-in-input",
    # == execution_light and execution
    # error, warning, note: A node raises an exception, or interrupts the prompt. It is a warning if the node complains
    #   of a model, the pack lists ComfyUI's model folders, and the lane has no models.
    "node-raised",
    # error, warning: A node ran past the time limit. The finding gives its stack.
    "node-hangs",
    # error: A node waits for a lock that it holds itself, so it never ends. This is reported within seconds if
    #   the pack's own code takes a `threading.Lock` in both places. Any other deadlock counts as a hang, and so does
    #   one on a server that comfy-test did not start.
    "node-deadlocks",
    # warning: The pack's code raises, and the exception only reaches the log. The pack caught it, or it ended a
    #   thread, an asyncio task or a handler of `add_on_prompt_handler`.
    "exception-swallowed",
    # warning: `IS_CHANGED` or `fingerprint_inputs` raises, so the node is never cached.
    "is-changed-raises",
    # warning: With no model mounted, one call of a node takes over a minute, or over 4 GiB more memory.
    "node-expensive",
    # warning: A node shows a file that does not exist.
    "output-file-missing",
    # note: A workflow ended, and none of its output nodes ran.
    "no-output-ran",
    # note: A node queued a further prompt. That prompt ran, and was not judged.
    "prompt-not-judged",
    # warning: An `ExecutionBlocker` with a message kept a node from running.
    "execution-blocked",
    # error, warning, note: A node returns fewer values than `RETURN_TYPES`, or no tuple. It is a warning if it leaves
    #   out an output that nothing uses, or gives a type of its own as a tensor's rows. It is a note if it returns more.
    "return-mismatch",
    # error, warning: An IMAGE, MASK, LATENT or AUDIO holds NaN or infinity that the node's inputs did not.
    "nan-output",
    # error, warning: An IMAGE, MASK, LATENT or AUDIO has the wrong shape. It is a warning for shapes that most nodes
    #   accept, such as a 2-D mask; for an image with extra channels; and for an empty value that nothing uses.
    "wrong-shape",
    # warning: An IMAGE or MASK is integer or float64.
    "wrong-dtype",
    # error, warning: A node changes a tensor, array, list or dict that it was given. It is a warning if the node
    #   patches a MODEL or a CLIP without cloning it.
    "mutated-input",
    # warning: A node changes or deletes a file in the input folder, writes outside ComfyUI's folders for data, or
    #   leaves a temporary file. A place that one of the node's inputs names does not count.
    "file-left-behind",
    # error: A node ran out of VRAM. The finding gives what it asked for, what was held and what the GPU has.
    "cuda-out-of-memory",
    # warning: torch holds more VRAM after a workflow and `/free` than before.
    "vram-held",
    # == Golden outputs
    # error: A picture differs from its golden by more than the tolerance, or a text differs at all.
    "golden-differs",
    # error: A picture has another size or number of frames.
    "golden-resized",
    # error: A golden's output is no longer shown.
    "golden-output-gone",
    # error: A golden or its manifest is absent, damaged, of a newer format or a Git LFS pointer.
    "golden-unreadable",
    # warning, note: A picture or text has no golden. It is one note if the pack has goldens only for other backends.
    "golden-missing",
    # warning: `.gitignore` or a link keeps the pack's goldens out of the lane.
    "golden-hidden",
    # == Repeats
    # warning, note: A node's outputs differ between two uncached runs with equal inputs.
    "non-deterministic",
    # warning, note: Memory grows with each run after the warm-up. The finding gives the growth per run.
    "memory-leak",
    # note, warning: There were too few runs to judge memory, or a script changed a node's values between runs. It is a
    #   warning if ComfyUI did not clear its cache.
    "repeat-inconclusive",
    # == shrink
    # note: A smaller form of a failed workflow fails in the same way. The finding names its file.
    "workflow-shrunk",
    # == upgrade
    # error: A node id of the earlier release is gone, and no node replacement maps it to a node that can replace it.
    "upgrade-node-gone",
    # error, warning: A value that was saved with the earlier release now loads into another widget, or is lost. It is a
    #   warning if the node had a widget of a script's own type.
    "upgrade-values-shift",
    # error, warning: An input or a choice is gone, or an input has a new type or is now required. It is a warning if
    #   only API-format workflows or some values are affected, as with a new required widget or a narrower range.
    "upgrade-input-changed",
    # error: An output is gone, has moved or has another type.
    "upgrade-output-changed",
    # error: The earlier release accepts one of its own workflows, and this version refuses it or can't load it.
    "upgrade-workflow-breaks",
    # == exercise
    # warning: A file that the node reads has changed, and its output has not.
    "is-changed-stale",
    # warning: A node is still in a loop or a wait 3 s after Cancel. A wait in an `except` block does not count.
    "cancel-ignored",
    # warning, note: A widget takes a key, a token or a password, which ComfyUI saves in every workflow and picture.
    #   It is a note if the widget's tooltip points users to an environment variable.
    "secret-in-widget",
    # warning: A node loses a value, a link or its size, or keeps growing, over a step such as Paste, Undo or a change
    #   of tabs. It also reports a node that shows no result in a subgraph.
    "js-loses-state",
    # warning, note: Nodes 2.0 does not show what a node paints on the canvas, or shows a widget that the node hides
    #   there. It is a note if the README says that the pack does not support Nodes 2.0.
    "nodes2-differs",
    # warning, error: With the pack's scripts, a request, a key, a menu, a setting or a node of ComfyUI's own differs
    #   from what it is without them. It is an error if a request to run a workflow loses something, or if Cancel
    #   throws.
    "core-feature-broken",
    # warning: A script imports or fetches from the server's root, which fails behind a reverse proxy with a path.
    "js-root-relative-url",
    # warning, note: A route returns, writes or deletes a file outside ComfyUI's folders. It is a note if the route only
    #   lists a folder there.
    "route-path-escape",
    # warning: A route keeps the server from answering others: for over a second, or while it waits for another host.
    "route-blocks-server",
    # note: The pack's routes were not called, because the network was not cut or the time ran out.
    "routes-not-called",
    # note: Some nodes or variations could not be run. The finding says what each one needs.
    "node-not-exercised",
    # note: comfy-test could not confirm that the lane was offline. The finding says what still ran.
    "network-not-cut",
    # == The simulated GPU
    # error, warning: One operation gets a tensor of the GPU and a tensor of the CPU.
    "mixed-devices",
    # error, warning: NumPy gets a tensor that is on the GPU, or is bfloat16.
    "numpy-conversion",
    # error, warning: A generator is not on the device of the tensor that it fills.
    "generator-device",
    # error, warning: An operation refuses a mix of dtypes, or a 16-bit tensor.
    "mismatched-dtypes",
    # error, warning, note: A node returns an IMAGE, MASK, LATENT or AUDIO on the GPU, though no input was there.
    #   It is a warning if an input chose the GPU, and a note if the node's id or an input asks for an output there.
    "output-on-device",
    # warning: One line of the pack leaves more tensors on the GPU after each run, though ComfyUI's cache is cleared.
    "device-memory-kept",
    # note: Some graphs, or a constructor, need what only a real GPU has. The finding says what each one needs.
    "simulation-not-run",
    # == neighbours
    # warning, error: One pack's install upgrades numpy against the other pack's requirements. It is an error if
    #   something then fails.
    "numpy-upgraded",
    # warning, error: One pack's install changes a package against the other's requirements. It is an error if something
    #   then fails.
    "requirements-conflict",
    # error: Both packs serve the same method and path.
    "route-collision",
    # error: Both packs register a frontend extension with the same name.
    "duplicate-extension-name",
    # error: Something that worked alone fails beside the neighbour, and the cause is unknown.
    "broken-together",
    # warning: The neighbour does not install or load even alone, so it was not tried.
    "neighbour-failed",
    # == custom
    # error: The hook can't be imported, has no entry point, raises or exits.
    "hook-failed",
    # == pytest
    # error: One of the pack's own tests fails, or the suite crashes or runs out of time.
    "pytest-failed",
    # error, note: The tests' dependencies don't install, or pytest can't collect a file. It is a note if the level
    #   ran without being named.
    "pytest-not-collected",
    # == Scenario packs
    # error: An attempt of a scenario raised a finding, or an assertion did not hold.
    "scenario-failed",
]

CODES: tuple[str, ...] = get_args(Code)
WARNINGS = frozenset(
    """
    lfs-pointer dependency-lists-differ device-hardcoded default-encoding pip-at-run weights abs-paths cpu-into-cuda
    input-mutation dist-conflict cv2-contrib bare-pip cuda-literal global-write shared-document-write
    shared-object-monkeypatch document-level-listener shared-dom-injection unguarded-message-listener
    foreign-node-hook unnamespaced-extension unnamespaced-custom-element unprefixed-message-type
    unprefixed-storage-key unprefixed-broadcast-channel global-css unresolvable-bare-import unscoped-css-injection
    numpy-downgraded opencv-variants dependency-conflict packages-changed peer-pack-failed node-not-registered
    replacement-missing pip-at-import restarts-comfyui network-at-import core-monkey-patch sys-path-shadowing
    is-changed-signature js-uncaught js-not-found js-alert frontend-api-deprecated workflow-not-run
    exception-swallowed is-changed-raises node-expensive output-file-missing execution-blocked wrong-dtype vram-held
    golden-missing golden-hidden non-deterministic memory-leak is-changed-stale numpy-upgraded requirements-conflict
    neighbour-failed shared-state-changed import-not-portable file-left-behind cancel-ignored secret-in-widget
    js-loses-state nodes2-differs core-feature-broken js-root-relative-url route-path-escape route-blocks-server
    device-memory-kept
    """.split()  # noqa: SIM905
)
"""The codes whose own severity is `warning`. That of a code which is neither here nor in NOTES is `error`."""
NOTES = frozenset(
    """
    peer-not-found routes-not-called workflow-shrunk
    source-notice config-no-effect checks-skipped files-left-out retried model-not-downloaded model-unreadable
    vram-unmeasured under-wine file-too-large no-dependency-file js-unparsed cuda-packages-stubbed stand-in-input
    no-output-ran prompt-not-judged repeat-inconclusive node-not-exercised network-not-cut simulation-not-run
    """.split()  # noqa: SIM905
)

RETIRED_CODES = (
    "cache-clear-in-loop",
    "cuda-at-import",
    "duplicates",
    "hardcoded-precision",
    "import-global-mutation",
    "import-network",
    "layout",
    "raw-autocast",
    "raw-empty-cache",
    "raw-torch-layer",
    "raw-torch-load",
    "sys-path",
    "uncancellable-loop",
    "unmanaged-model",
    "unrestored-patch",
)
"""Codes that no check reports any more, but that an existing config may still name under `ignore`."""
