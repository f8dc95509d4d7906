// The pause after which Streamlit's own live fields report.
const PAUSE_MS = 250;
// A reload drops the reports that a busy server has not taken yet, so edits this recent wait in the tab's storage.
const RECENT_MS = 30000;

function untaken(place, text) {
  const kept = JSON.parse(sessionStorage.getItem(place));
  sessionStorage.removeItem(place);
  // Any other text on the server is a later edit, from another tab.
  return kept && Date.now() - kept.at < RECENT_MS && kept.texts.includes(text) ? kept.texts.at(-1) : text;
}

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
  const texts = [data.text];
  const draft = new URLSearchParams(location.search).get("draft");
  const place = () => JSON.stringify([draft, data.label, host.owner]);
  host.report = () => {
    clearTimeout(timer);
    if (editor.getValue() === texts.at(-1)) return;
    texts.push(editor.getValue());
    host.send(editor.getValue());
    sessionStorage.setItem(place(), JSON.stringify({ at: Date.now(), texts: texts.slice(-50) }));
  };
  const latest = untaken(place(), data.text);
  if (latest !== data.text) {
    editor.setValue(latest, 1);
    host.report();
  }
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
  host.owner = data.owner;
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
