// The pause after which Streamlit's own live fields report.
const PAUSE_MS = 250;

function load(library) {
  window.aceLoaded ??= new Promise((onload, onerror) => {
    document.head.appendChild(Object.assign(document.createElement("script"), { src: library, onload, onerror }));
  }).then(() => {
    ace.config.set("basePath", library.replace(/ace\.js$/, ""));
    const reportAll = () => document.querySelectorAll(".race-editor").forEach((host) => host.report?.());
    for (const event of ["beforeunload", "popstate"]) window.addEventListener(event, reportAll);
  });
  return window.aceLoaded;
}

function create(host, data) {
  const isCode = data.language !== "text";
  const editor = ace.edit(host, {
    value: data.text,
    mode: `ace/mode/${data.language}`,
    placeholder: data.placeholder,
    showGutter: isCode,
    fontFamily: "ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace",
    fontSize: 12.5,
    minLines: isCode ? 1 : 2,
    maxLines: 40,
    wrap: true,
    useWorker: false,
    showFoldWidgets: false,
    showPrintMargin: false,
    highlightActiveLine: false,
    highlightGutterLine: false,
    behavioursEnabled: false, // It would add brackets and quotes that nobody typed.
    newLineMode: "unix",
    textInputAriaLabel: data.label,
  });
  editor.renderer.setScrollMargin(6, 6);
  editor.renderer.setPadding(isCode ? 4 : 10);
  editor.textInput.getElement().setAttribute("aria-label", data.label);
  // These would fetch files or take the browser's own keys.
  editor.commands.removeCommands(["showSettingsMenu", "openCommandPalette", "gotoline"]);
  // Tab indents, so the keyboard needs another way out.
  editor.commands.addCommand({ name: "leave", bindKey: "Esc", exec: () => (host.tabLeaves = true) });
  const leaves = (event) => (event.key === "Tab" && (host.tabLeaves || !isCode) ? event.stopPropagation() : (host.tabLeaves = event.key === "Shift" && host.tabLeaves));
  host.addEventListener("keydown", leaves, true);

  let timer;
  let reported = data.text;
  host.report = () => {
    clearTimeout(timer);
    if (editor.getValue() !== reported) host.send((reported = editor.getValue()));
  };
  editor.on("change", () => {
    clearTimeout(timer);
    timer = setTimeout(host.report, PAUSE_MS);
  });
  editor.on("blur", () => {
    host.tabLeaves = false;
    host.report();
  });
  return editor;
}

export default function ({ parentElement, data, setStateValue }) {
  const host = parentElement.querySelector(".race-editor");
  // Streamlit may mount it anew, and the server knows only the text that it started with.
  window.raceTexts ??= new Map();
  host.send = (text) => {
    window.raceTexts.set(data.id, text);
    setStateValue("text", text);
  };
  load(data.library).then(() => {
    host.editor ??= create(host, { ...data, text: window.raceTexts.get(data.id) ?? data.text });
    const [red, green, blue] = getComputedStyle(document.querySelector(".stApp")).color.match(/\d+/g).map(Number);
    host.editor.setTheme(red + green + blue > 384 ? "ace/theme/github_dark" : "ace/theme/github_light_default");
  });
  return () => host.editor?.destroy();
}
