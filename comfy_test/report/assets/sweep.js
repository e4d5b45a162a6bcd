// Narrows the table of packs.
{
  const [search, verdict, shown] = document.querySelectorAll("#packs .tools > *");
  const rows = [...document.querySelectorAll("#packs tbody tr")].map((row) => ({
    row,
    text: row.textContent.toLowerCase(),
    statuses: [...row.cells].map((cell) => cell.dataset.status),
  }));
  const narrow = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    for (const { row, text, statuses } of rows) {
      row.hidden = !(words.every((word) => text.includes(word)) && (!verdict.value || statuses.includes(verdict.value)));
    }
    shown.value = `${rows.filter(({ row }) => !row.hidden).length} of ${rows.length}`;
  };
  search.addEventListener("input", narrow);
  verdict.addEventListener("input", narrow);
  narrow();
}
