// The browser's own database, in which answers and their images outlast a reload.

const TABLE = "answers";

let database = null;

function open() {
  // Services behind one proxy share an origin, so each has a database of its own.
  const request = indexedDB.open(`oodflow ${location.pathname}`);
  request.onupgradeneeded = () => request.result.createObjectStore(TABLE, { keyPath: "id" });
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

async function transact(mode, work) {
  database ??= open();
  const transaction = (await database).transaction(TABLE, mode);
  const request = work(transaction.objectStore(TABLE));
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(request.result);
    transaction.onabort = () => reject(transaction.error);
  });
}

export const readAll = () => transact("readonly", (table) => table.getAll());
export const write = (record) => transact("readwrite", (table) => table.put(record));
export const erase = (id) => transact("readwrite", (table) => table.delete(id));
