import "./common.js";

// The server holds each request for a moment before it sends this page again.
setTimeout(() => location.reload(), 250);
