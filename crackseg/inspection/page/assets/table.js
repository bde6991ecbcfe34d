/**
 * A sortable, filtered table with one selected row. It renders one page of rows at a time.
 *
 * A column has a `label`, `getValue(row)` to sort by, and optionally `render(row)`, a `title`, a
 * `className` and `isDescending`. The first column is the default order.
 */
class DataTable {
  static PAGE_SIZE = 100;
  static collator = new Intl.Collator(undefined, { numeric: true });

  rows = [];
  selected = null;
  #pageIndex = 0;
  #sortSign = 1;
  #sortColumn;
  #options;

  /** `options` has `columns`, `isIncluded(row)`, `onSelect(row)` and optionally `isRemoved(row)`. */
  constructor(element, options) {
    this.#options = options;
    this.#sortColumn = options.columns[0];
    this.headers = options.columns.map((column) => {
      const button = createElement("button", { title: column.title ?? "" }, column.label);
      button.onclick = () => this.#sortBy(column);
      return createElement("th", { class: column.className ?? "numeric" }, button);
    });
    this.body = createElement("tbody");
    this.footer = createElement("p");
    const head = createElement("thead", {}, createElement("tr", {}, ...this.headers));
    element.classList.add("data-table");
    element.append(createElement("table", { role: "grid" }, head, this.body), this.footer);
  }

  /** Return the rows in order. The selected one stays when a decision takes it out of the filter. */
  listRows(retainedRow = this.selected) {
    const { getValue } = this.#sortColumn;
    const compareValues = (first, second) =>
      typeof first === "string" ? DataTable.collator.compare(first, second) : (first ?? -1) - (second ?? -1);
    return this.rows
      .filter((row) => row === retainedRow || this.#options.isIncluded(row))
      .sort((first, second) => this.#sortSign * compareValues(getValue(first), getValue(second)));
  }

  /** Return the row that is `offset` rows from the selected one, if there is one. */
  getNeighbor(offset) {
    const rows = this.listRows();
    return rows[rows.indexOf(this.selected) + offset];
  }

  select(row) {
    this.selected = row ?? null;
    this.#pageIndex = Math.floor(Math.max(0, this.listRows().indexOf(row)) / DataTable.PAGE_SIZE);
    this.render();
    this.body.querySelector('[aria-selected="true"]')?.scrollIntoView({ block: "nearest" });
  }

  render() {
    const { columns, onSelect, isRemoved } = this.#options;
    const rows = this.listRows();
    const pageCount = Math.ceil(rows.length / DataTable.PAGE_SIZE);
    this.#pageIndex = Math.max(0, Math.min(this.#pageIndex, pageCount - 1));
    const start = this.#pageIndex * DataTable.PAGE_SIZE;
    const createRow = (row) => {
      const cells = columns.map(({ className = "numeric", getValue, render = getValue }) =>
        createElement("td", { class: className }, ...[render(row)].flat()),
      );
      const element = createElement("tr", { "aria-selected": row === this.selected }, ...cells);
      element.classList.toggle("removed", Boolean(isRemoved?.(row)));
      element.onclick = () => onSelect(row);
      return element;
    };
    // Keeping the unchanged rows spares most of their layout.
    const oldElements = [...this.body.children];
    const elements = rows.slice(start, start + DataTable.PAGE_SIZE).map(createRow);
    elements.forEach((element, index) => {
      const oldElement = oldElements[index];
      if (!oldElement) this.body.append(element);
      else if (oldElement.isEqualNode(element)) oldElement.onclick = element.onclick;
      else oldElement.replaceWith(element);
    });
    for (const element of oldElements.slice(elements.length)) element.remove();
    const direction = this.#sortSign > 0 ? "ascending" : "descending";
    this.headers.forEach((header, index) => {
      header.ariaSort = columns[index] === this.#sortColumn ? direction : null;
    });
    this.#renderFooter(rows.length, pageCount);
  }

  #renderFooter(rowCount, pageCount) {
    const createPageButton = (label, pageIndex) => {
      const button = createElement("button", {}, label);
      button.disabled = pageIndex < 0 || pageIndex >= pageCount;
      button.onclick = () => {
        this.#pageIndex = pageIndex;
        this.render();
        this.footer.parentElement.scrollTop = 0;
      };
      return button;
    };
    const hiddenCount = this.rows.length - rowCount;
    this.footer.textContent = hiddenCount ? `${hiddenCount} hidden by the filter ` : "";
    if (pageCount > 1) {
      this.footer.append(
        createPageButton("Back", this.#pageIndex - 1),
        ` Page ${this.#pageIndex + 1} of ${pageCount} `,
        createPageButton("More", this.#pageIndex + 1),
      );
    }
  }

  #sortBy(column) {
    const initialSign = column.isDescending ? -1 : 1;
    this.#sortSign = column === this.#sortColumn ? -this.#sortSign : initialSign;
    this.#sortColumn = column;
    this.#pageIndex = 0;
    this.render();
    this.footer.parentElement.scrollTop = 0;
  }
}
