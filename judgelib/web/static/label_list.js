import "./common.js";
import "./notice.js";
