export const STYLESHEET = "extensions/seeded/style.css";
